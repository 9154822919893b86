package testrig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// forking is write-locked while a child is being started. See isFree for the reason.
var forking sync.RWMutex

// process is a child that has been started.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set once done is closed
}

// spawn starts cmd.
func spawn(cmd *exec.Cmd) (*process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(cmd.SysProcAttr)
	cmd.WaitDelay = 10 * time.Second
	forking.Lock()
	err := cmd.Start()
	forking.Unlock()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// end sends sig and waits for the exit. It does nothing if the process is nil or has exited.
func (p *process) end(sig syscall.Signal) error {
	if !p.running() {
		return nil
	}
	if runtime.GOOS == "windows" {
		sig = syscall.SIGKILL // Windows can send no other
	}
	if err := p.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return p.wait()
}

// wait waits for the exit. A child that outlasts Patience gets SIGQUIT, at which
// a Go program prints its stacks, and is then killed.
func (p *process) wait() error {
	select {
	case <-p.done:
		return nil
	case <-time.After(Patience):
	}
	_ = p.cmd.Process.Signal(syscall.SIGQUIT)
	kill := time.AfterFunc(5*time.Second, func() { _ = p.cmd.Process.Kill() })
	defer kill.Stop()
	<-p.done
	return fmt.Errorf("%s did not exit within %s", p.cmd.Path, Patience)
}
