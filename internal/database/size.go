package database

import (
	"cmp"
	"context"
	"slices"
)

const (
	// smallWrite is the size up to which a write never queues behind large ones.
	smallWrite = 16 << 10
	// BatchBytes bounds the large values that one transaction writes or deletes,
	// and so how long others wait for it. A value that is larger goes alone.
	BatchBytes = 2 << 20
)

type sizeKey struct{}

// WithSize tells the writer that each Write under the returned context stores,
// rewrites or deletes about this many bytes. Without it a write counts as small.
func WithSize(ctx context.Context, bytes int) context.Context {
	if bytes <= smallWrite {
		return ctx
	}
	return context.WithValue(ctx, sizeKey{}, int64(bytes))
}

// sizeFrom returns 0 for a small write.
func sizeFrom(ctx context.Context) int64 {
	size, _ := ctx.Value(sizeKey{}).(int64)
	return size
}

// largeJobs are the large writes that wait, oldest first.
type largeJobs []*job

// takeFrom moves the large jobs here, and returns the small ones.
func (l *largeJobs) takeFrom(jobs []*job) (small []*job) {
	return slices.DeleteFunc(jobs, func(j *job) bool {
		if j.size > 0 {
			*l = append(*l, j)
		}
		return j.size > 0
	})
}

// next removes the jobs for one transaction: the oldest, so that none waits for
// ever, and beside it the smallest others that fit into BatchBytes.
func (l *largeJobs) next() []*job {
	bySize := slices.Clone(*l)
	slices.SortStableFunc(bySize[1:], func(a, b *job) int { return cmp.Compare(a.size, b.size) })
	n := 1
	for total := bySize[0].size; n < len(bySize) && total+bySize[n].size <= BatchBytes; n++ {
		total += bySize[n].size
	}
	*l = slices.DeleteFunc(*l, func(j *job) bool { return slices.Contains(bySize[:n], j) })
	return bySize[:n]
}
