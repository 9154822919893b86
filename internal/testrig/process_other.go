//go:build !linux

package testrig

import "syscall"

// dieWithParent does nothing, as only Linux can end a child when its parent dies.
func dieWithParent(*syscall.SysProcAttr) {}
