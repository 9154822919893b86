// Package sources counts the outcomes of each source's inbound requests, and keeps the latest refusals and
// failures, for the metrics, the API and the console. All of it is in the memory of one process, so it
// survives a reload but not a restart.
//
// Start reading at [Open], which a handler calls to get its [Source], and at [Snapshot], which reads them
// all.
package sources

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// An Outcome is what became of one request.
type Outcome string

// Every request to a verifier ends in exactly one of these.
const (
	// Accepted requests were verified, and answered 2xx by the app or the queue.
	Accepted Outcome = "accepted"
	// Duplicate requests were verified, and had an id that was already completed.
	Duplicate Outcome = "duplicate"
	// Challenge requests were handshakes, answered without the app.
	Challenge Outcome = "challenge"
	// Refused requests were turned away without reaching the app.
	Refused Outcome = "refused"
	// Failed requests were verified and passed on, and did not end in a 2xx.
	Failed Outcome = "failed"
)

const (
	// RecentLimit is how many refusals are kept for each source, and how many failures and offers.
	RecentLimit = 100
	// maxText limits how much is kept of a text that the sender chose, such as its User-Agent.
	maxText = 256
)

// A Count is the number of requests with one outcome for one reason. Only
// Refused and Failed have reasons, which come from a fixed set.
type Count struct {
	Outcome Outcome
	Reason  string
	N       uint64
}

// A Problem is one request that was Refused or that Failed.
type Problem struct {
	// ID is set by RecordProblem. It encodes the time of the request.
	ID      timeid.ID
	Outcome Outcome
	Reason  string
	Detail  string
	// Status is the HTTP status that the sender was given.
	Status int
	// Tenant is the tenant that the path named. It need not exist.
	Tenant string
	// UserAgent is the sender's own text, and must not be trusted.
	ClientIP, UserAgent string
}

// An Offer is a secret that a handshake has asked the operator to configure, as
// Notion's does. Anyone can send one.
type Offer struct {
	// Time is set by RecordOffer.
	Time                                time.Time
	Secret, Tenant, ClientIP, UserAgent string
}

// Stats is a copy of one source's figures.
type Stats struct {
	Name, Scheme string
	// Counts is sorted by outcome and reason. Accepted and Duplicate are
	// always in it.
	Counts []Count
	// LastAccepted is zero until a request has been accepted.
	LastAccepted time.Time
	Rate         Rate
	// Refusals and Failures are the recent ones, newest first.
	Refusals, Failures []Problem
}

// Total returns the number of requests with an outcome, whatever the reason.
func (s Stats) Total(outcome Outcome) uint64 {
	var total uint64
	for _, count := range s.Counts {
		if count.Outcome == outcome {
			total += count.N
		}
	}
	return total
}

type label struct {
	outcome Outcome
	reason  string
}

// A Source records the outcomes of one source. It is safe for concurrent use.
type Source struct {
	name  string
	users int // guarded by registry.Mutex

	mu           sync.Mutex
	counts       map[label]uint64
	lastAccepted time.Time
	scheme       string
	recent       map[Outcome][]Problem
	offers       []Offer
	latest       latestRequests
}

var registry = struct {
	sync.Mutex
	byName map[string]*Source
}{byName: map[string]*Source{}}

// Open returns the Source with this name, and lists it in Snapshot until every
// Open has been matched by a Close.
func Open(name, scheme string) *Source {
	registry.Lock()
	defer registry.Unlock()
	s := registry.byName[name]
	if s == nil {
		s = &Source{name: name, counts: map[label]uint64{{outcome: Accepted}: 0, {outcome: Duplicate}: 0}, recent: map[Outcome][]Problem{}}
		registry.byName[name] = s
	}
	s.users++
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scheme = scheme
	return s
}

// Close undoes one Open. Requests still in flight may go on recording.
func (s *Source) Close() {
	registry.Lock()
	defer registry.Unlock()
	if s.users--; s.users == 0 {
		delete(registry.byName, s.name)
	}
}

// Record counts a request that was Accepted, a Duplicate or a Challenge.
func (s *Source) Record(outcome Outcome, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[label{outcome: outcome}]++
	s.latest.add(outcome, now)
	if outcome == Accepted {
		s.lastAccepted = now
	}
}

// RecordProblem counts a request that was Refused or that Failed, and keeps it
// among the recent ones.
func (s *Source) RecordProblem(p Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[label{p.Outcome, p.Reason}]++
	s.latest.add(p.Outcome, time.Now())
	p.ID, p.Tenant, p.UserAgent = timeid.New(), clip(p.Tenant), clip(p.UserAgent)
	recent := s.recent[p.Outcome]
	s.recent[p.Outcome] = slices.Insert(recent[:min(len(recent), RecentLimit-1)], 0, p)
}

// RecordOffer adds an Offer to the source's recent offers.
func (s *Source) RecordOffer(o Offer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o.Time, o.Tenant, o.UserAgent = time.Now(), clip(o.Tenant), clip(o.UserAgent)
	s.offers = slices.Insert(s.offers[:min(len(s.offers), RecentLimit-1)], 0, o)
}

func clip(text string) string { return strings.Clone(text[:min(len(text), maxText)]) }

// Offers returns a source's recent offers, newest first. They are not part of Stats, because that is also
// shown to callers who may not see secrets.
func Offers(name string) []Offer {
	registry.Lock()
	defer registry.Unlock()
	s := registry.byName[name]
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.offers)
}

func (s *Source) stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Name: s.name, Scheme: s.scheme, LastAccepted: s.lastAccepted, Rate: s.latest.rate(time.Now()),
		Refusals: slices.Clone(s.recent[Refused]), Failures: slices.Clone(s.recent[Failed])}
	for l, n := range s.counts {
		stats.Counts = append(stats.Counts, Count{Outcome: l.outcome, Reason: l.reason, N: n})
	}
	slices.SortFunc(stats.Counts, func(a, b Count) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Reason, b.Reason))
	})
	return stats
}

// Snapshot returns the figures of every configured source, sorted by name.
func Snapshot() []Stats {
	registry.Lock()
	defer registry.Unlock()
	all := make([]Stats, 0, len(registry.byName))
	for _, name := range slices.Sorted(maps.Keys(registry.byName)) {
		all = append(all, registry.byName[name].stats())
	}
	return all
}

// Find returns the figures of one source, and whether it is configured.
func Find(name string) (Stats, bool) {
	registry.Lock()
	defer registry.Unlock()
	if s := registry.byName[name]; s != nil {
		return s.stats(), true
	}
	return Stats{}, false
}
