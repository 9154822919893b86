package verifier

import (
	"context"
	"hash"
	"io"
	"net"
	"slices"

	"golang.org/x/sync/semaphore"
)

// A Body is a request's body as it came off the wire. It may be read several
// times, and need not be in memory.
type Body interface {
	// Open returns a new reader of the whole body.
	Open() io.Reader
	// Size is the body's length in bytes.
	Size() int64
}

// pieces is a Body in memory.
type pieces [][]byte

func (p pieces) Open() io.Reader {
	buffers := net.Buffers(slices.Clone(p))
	return &buffers
}

func (p pieces) Size() (size int64) {
	for _, piece := range p {
		size += int64(len(piece))
	}
	return size
}

// hashOf writes a body and the text around it to a new or reset hash, and returns its sum.
func hashOf(state hash.Hash, before string, body Body, after string) ([]byte, error) {
	scratch := append(make([]byte, 0, max(len(before), len(after), state.Size())), before...)
	state.Write(scratch)
	if _, err := io.Copy(state, body.Open()); err != nil {
		return nil, err
	}
	state.Write(append(scratch[:0], after...))
	return state.Sum(scratch[:0]), nil
}

// Some proofs cannot be checked as a stream: Ed25519 needs the whole message, and
// a parser holds a whole value. maxBodyMemory bounds the strangers' bodies that are
// worked on in that way at one time. A larger body is worked on alone, and one of
// up to smallBody never waits.
const maxBodyMemory, smallBody = 8 << 20, 16 << 10

var bodyMemory = semaphore.NewWeighted(maxBodyMemory)

// reserve waits until there is room to hold a body in memory.
func reserve(ctx context.Context, body Body) (release func(), err error) {
	if body.Size() <= smallBody {
		return func() {}, nil
	}
	weight := min(body.Size(), maxBodyMemory)
	if err := bodyMemory.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	return func() { bodyMemory.Release(weight) }, nil
}

// load returns a prefix and the whole body. The caller has called reserve.
func load(prefix string, body Body) ([]byte, error) {
	whole := make([]byte, int64(len(prefix))+body.Size())
	_, err := io.ReadFull(body.Open(), whole[copy(whole, prefix):])
	return whole, err
}

// A watchedReader keeps its reader's error, so that a broken disk is not taken for a malformed body.
type watchedReader struct {
	io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}

// parseUnverified runs a parser on a stranger's body, once there is room for it.
// form says in words what the parser takes.
func parseUnverified(ctx context.Context, body Body, form string, parse func(io.Reader) error) (*Refusal, error) {
	release, err := reserve(ctx, body)
	if err != nil {
		return nil, err
	}
	defer release()
	r := &watchedReader{Reader: body.Open()}
	if err := parse(r); err != nil && r.err == nil {
		return refuse(MalformedBody, "the body is not %s", form), nil // the parser's error may quote the body
	}
	return nil, r.err
}
