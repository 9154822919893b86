package testrig

import "os/exec"

func (*process) freeze(t T) {
	t.Helper()
	Missing(t, "SIGSTOP, which Windows does not have")
}

func (*process) thaw(T) {}

// runAs is never called on Windows, where no user is root.
func runAs(*exec.Cmd, *account) {}
