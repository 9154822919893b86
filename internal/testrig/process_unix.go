//go:build unix

package testrig

import (
	"os/exec"
	"syscall"
)

// freeze stops the process with SIGSTOP, and returns once all of its threads have stopped.
func (p *process) freeze(t T) {
	t.Helper()
	must(t, p.cmd.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
}

// thaw lets a frozen process go on.
func (p *process) thaw(t T) {
	t.Helper()
	must(t, p.cmd.Process.Signal(syscall.SIGCONT))
}

// runAs makes cmd run as another user. Only root may do that.
func runAs(cmd *exec.Cmd, who *account) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(who.uid), Gid: uint32(who.gid)}}
}
