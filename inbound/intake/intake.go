// Package intake reads request bodies that nobody has vouched for yet, within
// fixed amounts of memory and disk. Start at [Spool.Read].
//
// The first bytes of each body are always kept in memory. The rest draws on
// memory that all bodies share and, once that is spent, goes to an unlinked
// temporary file. Both are taken as the bytes arrive, so announcing a size costs
// the server nothing. No upload ever waits for another: an HTTP/2 server would
// buffer a megabyte for each one that did.
package intake

import (
	"errors"
	"io"
	"time"
)

const (
	// Small is how much of each body is kept in memory without counting toward the Spool's Limits.
	Small = 16 << 10
	// Timeout is how long a body may take to arrive, once it has begun.
	Timeout = time.Minute
)

var (
	// ErrTooLarge means that the body is longer than its limit.
	ErrTooLarge = errors.New("the body is too large")
	// ErrBusy means that the body was given up to make room for newer ones.
	ErrBusy = errors.New("too many large bodies are arriving at once")
	// ErrSpool means that a temporary file could not be made, written or read.
	ErrSpool = errors.New("the body could not be kept in a temporary file")
)

// A Conn is the connection that a body is read from.
type Conn interface{ SetReadDeadline(time.Time) error }

// Read returns all of r as a Body, which the caller must Close. length is the
// size that the sender declared, or -1.
func (s *Spool) Read(conn Conn, r io.Reader, length, limit int64) (*Body, error) {
	return s.read(&boundedReader{conn: conn, r: r, left: limit, deadline: time.Now().Add(Timeout)}, length)
}

// ReadUpload is Read for a body that may take any time, as long as it never stalls for Timeout.
func (s *Spool) ReadUpload(conn Conn, r io.Reader, length, limit int64) (*Body, error) {
	return s.read(&boundedReader{conn: conn, r: r, left: limit, renews: true}, length)
}

func (s *Spool) read(r *boundedReader, length int64) (*Body, error) {
	if length > r.left {
		return nil, ErrTooLarge
	}
	b := &Body{spool: s}
	err := b.fill(r.conn, r, length)
	if b.file != nil && s.arrived(b.file) {
		err = ErrBusy
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// fill reads r into memory for as long as there is some, and the rest into a file.
func (b *Body) fill(conn Conn, r io.Reader, length int64) error {
	first := int64(Small)
	if length >= 0 {
		first = min(first, length)
	}
	// One byte more, to find the end.
	b.pieces = append(b.firstPiece[:0], make([]byte, 0, first+1))
	for {
		last := &b.pieces[len(b.pieces)-1]
		n, err := r.Read((*last)[len(*last):cap(*last)])
		*last, b.size = (*last)[:len(*last)+n], b.size+int64(n)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(*last) < cap(*last):
		case b.spool.memory.TryAcquire(pieceSize):
			b.pieces = append(b.pieces, make([]byte, 0, pieceSize))
		default:
			return b.fillFile(conn, r)
		}
	}
}

func (b *Body) fillFile(conn Conn, r io.Reader) (err error) {
	if b.file, err = b.spool.createFile(conn); err != nil {
		return err
	}
	n, err := io.CopyBuffer(b.file, r, make([]byte, Small))
	b.size += n
	return err
}

// A boundedReader ends a body that is too long, or takes too long.
type boundedReader struct {
	conn        Conn
	r           io.Reader
	left        int64
	deadline    time.Time
	hasDeadline bool
	// renews makes each read move the deadline to Timeout from then.
	renews bool
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	b.left -= int64(n)
	switch {
	case b.left < 0:
		return 0, ErrTooLarge
	case err == nil && b.renews:
		b.hasDeadline = true
		_ = b.conn.SetReadDeadline(time.Now().Add(Timeout))
	case err == nil && !b.hasDeadline:
		// The deadline is set only after the first read, because most bodies arrive whole in that one.
		b.hasDeadline = true
		_ = b.conn.SetReadDeadline(b.deadline)
	case errors.Is(err, io.EOF) && b.hasDeadline:
		_ = b.conn.SetReadDeadline(time.Time{})
	}
	return n, err
}
