package verifier

import (
	"hash"
	"io"
	"net"
	"slices"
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

// hashOf writes prefix and body to a new or reset hash, and returns its sum.
func hashOf(state hash.Hash, prefix string, body Body) ([]byte, error) {
	scratch := append(make([]byte, 0, max(len(prefix), state.Size())), prefix...)
	state.Write(scratch)
	if _, err := io.Copy(state, body.Open()); err != nil {
		return nil, err
	}
	return state.Sum(scratch[:0]), nil
}
