package testrig

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Kill is kill -9 of the server and, on Linux, of each of its child processes, so
// that none finishes its statement. Start then has to recover.
func (p *Postgres) Kill() {
	p.t.Helper()
	// Freezing the server fixes the list of its children: it starts no new one, and
	// reaps none, so no id in the list can pass to an unrelated process.
	p.proc.freeze(p.t)
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.proc.cmd.Process.Pid))
	for field := range strings.FieldsSeq(string(children)) {
		pid, err := strconv.Atoi(field)
		must(p.t, err)
		child, err := os.FindProcess(pid)
		must(p.t, err)
		_ = child.Kill()
		_ = child.Release()
	}
	must(p.t, p.proc.end(syscall.SIGKILL))
}
