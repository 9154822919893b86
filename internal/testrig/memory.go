package testrig

import (
	"fmt"
	"os"
	"runtime"
	"strings"
)

// NewMeasured is New for a test that bounds memory with PeakMiB. The node runs
// without the race detector, even if the test has it, because the detector
// keeps several bytes of its own for each byte in use.
func NewMeasured(t T) *Caddy {
	t.Helper()
	if runtime.GOOS != "linux" {
		Missing(t, "Linux, whose /proc has the peak memory of a process")
	}
	return NewPlain(t)
}

// NewPlain is New with a binary that has no race detector, for a test whose load
// would take too long with it.
func NewPlain(t T) *Caddy {
	t.Helper()
	c := New(t)
	c.Binary = plainBinary(t)
	return c
}

// PeakMiB is the most memory that the running process has had resident.
func (c *Caddy) PeakMiB() int {
	c.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID()))
	must(c.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(peak, &kib)
	must(c.t, err)
	return kib >> 10
}
