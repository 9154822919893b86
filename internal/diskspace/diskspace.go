// Package diskspace tells how much room a volume has left.
package diskspace

// Free returns the bytes that an unprivileged user may still write on the
// volume that holds dir.
func Free(dir string) (int64, error) { return free(dir) }
