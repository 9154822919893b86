package sources

import "time"

const (
	// A Rate covers at most the last rateRequests requests, and none older than rateSpan.
	rateRequests = 100
	rateSpan     = time.Hour
)

// A Rate counts the outcomes of a source's latest requests: the last 100, within the last hour.
type Rate struct{ Requests, Refused, Failed int }

// Troubled reports whether at least a tenth of the requests were refused or failed. A smaller share is
// normal at a public address, which scanners also send requests to.
func (r Rate) Troubled() bool { return r.Bad() > 0 && r.Bad()*10 >= r.Requests }

// Bad returns the number of requests that were refused or failed.
func (r Rate) Bad() int { return r.Refused + r.Failed }

// latestRequests is a ring buffer, in which each new request overwrites the oldest.
type latestRequests struct {
	next    int
	entries [rateRequests]struct {
		outcome Outcome
		at      time.Time
	}
}

func (l *latestRequests) add(outcome Outcome, now time.Time) {
	l.entries[l.next].outcome, l.entries[l.next].at = outcome, now
	l.next = (l.next + 1) % rateRequests
}

func (l *latestRequests) rate(now time.Time) (r Rate) {
	for _, e := range l.entries {
		if now.Sub(e.at) > rateSpan {
			continue
		}
		r.Requests++
		switch e.outcome {
		case Refused:
			r.Refused++
		case Failed:
			r.Failed++
		}
	}
	return r
}
