package delivery

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	hintLinger = 10 * time.Millisecond
	// hintsAtOnce keeps a notification under PostgreSQL's 8,000 bytes.
	hintsAtOnce = 100
	// hintFormat has the sending node, the kind, the group and the target.
	hintFormat = "%d %c %d %d\n"

	hintDue     = 'd'
	hintChanged = 'c'
)

// A hint tells the other nodes to look at a target. It only saves them waiting
// for the poll, so it may be lost.
type hint struct {
	kind          rune
	group, target ID
}

func (e *Engine) sendHints() {
	for ; e.loops.Pause(time.Hour, e.hintsWait); e.loops.Pause(hintLinger, nil) {
		e.mu.Lock()
		all := slices.Collect(maps.Keys(e.scheduler.hints))
		clear(e.scheduler.hints)
		e.mu.Unlock()
		for some := range slices.Chunk(all, hintsAtOnce) {
			var text []byte
			for _, h := range some {
				text = fmt.Appendf(text, hintFormat, e.node, h.kind, h.group, h.target)
			}
			_ = e.Cluster.Notify(e.loops.Ctx, string(text))
		}
	}
}

// heard handles a notification with another node's hints. An empty text means that some may have been missed, and
// starts a poll.
func (e *Engine) heard(text string) {
	if text == "" {
		e.pollNow.Send()
	}
	for line := range strings.Lines(text) {
		var node ID
		var h hint
		if _, err := fmt.Sscanf(line, hintFormat, &node, &h.kind, &h.group, &h.target); err != nil || node == e.node {
			return
		}
		e.change(func(now time.Time) { e.scheduler.heard(h, now) })
	}
}
