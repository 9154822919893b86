package testrig

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// output collects what child processes print, and lets a test wait for a line.
type output struct {
	mu      sync.Mutex
	text    strings.Builder
	changed signal
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed.fire()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await waits for a whole line that contains every part, and starts at or after the
// byte offset from. It gives up when exited is closed, or after Patience.
func (o *output) await(from int, exited <-chan struct{}, parts ...string) (string, error) {
	timeout := time.After(Patience)
	for last := false; ; {
		o.mu.Lock()
		text, changed := o.text.String(), o.changed.next()
		o.mu.Unlock()
		end := max(from, strings.LastIndexByte(text, '\n')+1)
		if lines := matching(text[from:end], parts); len(lines) > 0 {
			return lines[0], nil
		}
		if last {
			return "", fmt.Errorf("exited without logging %q", parts)
		}
		from = end
		select {
		case <-changed:
		case <-exited:
			last = true
		case <-timeout:
			return "", fmt.Errorf("did not log %q within %s", parts, Patience)
		}
	}
}

// matching returns the lines of text that contain every part.
func matching(text string, parts []string) (found []string) {
lines:
	for line := range strings.Lines(text) {
		for _, part := range parts {
			if !strings.Contains(line, part) {
				continue lines
			}
		}
		found = append(found, strings.TrimSpace(line))
	}
	return found
}

// tail returns the last size bytes of text.
func tail(text string, size int) string { return text[max(0, len(text)-size):] }
