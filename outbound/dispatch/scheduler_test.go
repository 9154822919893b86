package dispatch

import (
	"slices"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const small, large = 1000, 1_000_000

// A simulation runs the scheduler with the default settings and no store. Every
// message is ready at once, and one that fails is ready again.
type simulation struct {
	scheduler
	settings  outbound.Settings
	now       time.Time
	answers   map[*lane]time.Duration
	ends      map[time.Time][]func()
	started   map[*lane][]time.Time
	mostSlots int
	mostBytes int
}

func newSimulation() *simulation {
	s := &simulation{settings: outbound.DefaultSettings(), now: firstDay,
		answers: map[*lane]time.Duration{}, ends: map[time.Time][]func(){}, started: map[*lane][]time.Time{}}
	s.scheduler = scheduler{slots: s.settings.MaxConcurrency, apps: map[outbound.ID]*application{}}
	return s
}

// addEndpoint makes one that answers after a time. known is how long it has taken until now: zero if it is untried.
func (s *simulation) addEndpoint(app int, answer, known time.Duration) *lane {
	l := &lane{app: s.join(outbound.ID(app)), pace: pace{window: firstWindow}}
	for i := 0; known > 0 && i < s.settings.EndpointConcurrency; i++ {
		l.learn(s.result(known), s.settings.EndpointConcurrency)
	}
	s.answers[l] = answer
	return l
}

func (s *simulation) result(answer time.Duration) outbound.Result {
	if answer > s.settings.Timeout {
		return outbound.Result{Cause: outbound.CauseTimeout, Duration: s.settings.Timeout}
	}
	return outbound.Result{Status: 200, Duration: answer}
}

func (s *simulation) publish(l *lane, size int) {
	l.ready = append(l.ready, store.Job{Size: size})
	s.changed(l)
}

func (s *simulation) changed(l *lane) {
	wanted, _ := l.wants(s.now, s.settings.EndpointConcurrency)
	s.update(l, wanted)
	s.startAll()
}

func (s *simulation) startAll() {
	for l := s.next(s.now); l != nil; l = s.next(s.now) {
		size, class, result := l.ready[0].Size, l.waitList.class(), s.result(s.answers[l])
		l.ready, l.inFlight, s.started[l] = l.ready[1:], l.inFlight+1, append(s.started[l], s.now)
		s.begin(l.app, class, attemptCost(size))
		s.mostSlots, s.mostBytes = max(s.mostSlots, sum(s.load.slots)), max(s.mostBytes, sum(s.load.bytes))
		end := s.now.Add(result.Duration)
		s.ends[end] = append(s.ends[end], func() {
			l.inFlight--
			s.end(l.app, class, attemptCost(size))
			if l.observe(class, result, s.settings.EndpointConcurrency, s.now); !result.Succeeded() {
				l.ready = append(l.ready, store.Job{Size: size})
			}
			s.changed(l)
		})
		wanted, _ := l.wants(s.now, s.settings.EndpointConcurrency)
		s.update(l, wanted)
	}
}

func (s *simulation) run(d time.Duration) {
	for range d / time.Millisecond {
		s.now = s.now.Add(time.Millisecond)
		for _, end := range s.ends[s.now] {
			end()
		}
		delete(s.ends, s.now)
		s.startAll()
	}
}

func sum(used [classes]int) (total int) {
	for _, n := range used {
		total += n
	}
	return total
}

// A crowd is applications whose endpoints each have a backlog.
type crowd struct {
	apps, endpoints int
	answer, known   time.Duration
	size            int
}

// A stream is ten messages a second to one endpoint, for 15 seconds.
type stream struct {
	app           int // 0 is the crowd's first
	answer, known time.Duration
	size          int
}

// starts returns when each message of the stream was sent, and checks the budgets.
func (st stream) starts(t *testing.T, c crowd) []time.Time {
	s := newSimulation()
	for app := range c.apps {
		var lanes []*lane
		for range c.endpoints {
			lanes = append(lanes, s.addEndpoint(app, c.answer, c.known))
		}
		for _, l := range slices.Repeat(lanes, 12) {
			s.publish(l, c.size)
		}
	}
	healthy := s.addEndpoint(st.app, st.answer, st.known)
	for range 150 {
		s.publish(healthy, st.size)
		s.run(100 * time.Millisecond)
	}
	if s.mostSlots > s.slots || s.mostBytes > maxBytesInFlight+int(classes)*large {
		t.Errorf("%d attempts and %d bytes were in flight", s.mostSlots, s.mostBytes)
	}
	return s.started[healthy]
}

// wantOnTime compares a stream beside a crowd with the same stream on an idle node.
func (st stream) wantOnTime(t *testing.T, c crowd, within time.Duration) {
	t.Helper()
	alone, beside := st.starts(t, crowd{}), st.starts(t, c)
	if len(beside) != len(alone) {
		t.Errorf("%+v: %d of %d messages were sent", st, len(beside), len(alone))
	}
	for i := range min(len(alone), len(beside)) {
		if late := beside[i].Sub(alone[i]); late > within {
			t.Errorf("%+v: message %d was sent %s later than on an idle node", st, i, late)
			return
		}
	}
}

const (
	ownApp                       = -1
	fastAnswer, moderatelyFast   = 50 * time.Millisecond, 1200 * time.Millisecond
	sluggishAnswer, neverAnswers = 4 * time.Second, day
)

func TestACrowdOfHangingOrSlowEndpointsDelaysNoHealthyOne(t *testing.T) {
	var (
		fastSmall, fastLarge = stream{ownApp, fastAnswer, fastAnswer, small}, stream{ownApp, fastAnswer, fastAnswer, large}
		moderates            = []stream{{ownApp, moderatelyFast, moderatelyFast, small}, {ownApp, moderatelyFast, moderatelyFast, large}}
		inCrowd              = []stream{{0, fastAnswer, fastAnswer, large}, {0, moderatelyFast, moderatelyFast, large}}
		known                = slices.Concat(moderates, inCrowd, []stream{fastSmall, fastLarge})
		newSmall, newLarge   = stream{ownApp, moderatelyFast, 0, small}, stream{ownApp, moderatelyFast, 0, large}
		slowSmall            = stream{ownApp, sluggishAnswer - time.Second, sluggishAnswer - time.Second, small}
	)
	for name, c := range map[string]struct {
		crowd crowd
		base  []stream
		more  []stream
	}{
		"7 new that hang":              {crowd{7, 30, neverAnswers, 0, large}, known, []stream{newSmall, slowSmall}},
		"500 new that hang":            {crowd{500, 3, neverAnswers, 0, large}, known, []stream{newSmall, slowSmall}},
		"500 new that hang, small":     {crowd{500, 3, neverAnswers, 0, small}, known, nil},
		"500 long hanging":             {crowd{500, 3, neverAnswers, neverAnswers, large}, known, []stream{newSmall, newLarge, slowSmall}},
		"2000 long hanging, small":     {crowd{2000, 1, neverAnswers, neverAnswers, small}, known, []stream{newSmall, newLarge, slowSmall}},
		"500 slow":                     {crowd{500, 3, sluggishAnswer, sluggishAnswer, large}, known, []stream{newSmall, newLarge}},
		"500 slow, small":              {crowd{500, 3, sluggishAnswer, sluggishAnswer, small}, known, []stream{newSmall, newLarge}},
		"7 quick that begin to hang":   {crowd{7, 30, neverAnswers, fastAnswer, large}, moderates, []stream{fastSmall, fastLarge, newSmall, newLarge}},
		"500 quick that begin to hang": {crowd{500, 3, neverAnswers, fastAnswer, large}, moderates, []stream{fastSmall, newSmall, newLarge}},
		"7 busy in the same class":     {crowd{7, 30, moderatelyFast, moderatelyFast, small}, moderates, []stream{fastSmall, fastLarge}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, st := range slices.Concat(c.base, c.more) {
				st.wantOnTime(t, c.crowd, 20*time.Millisecond)
			}
		})
	}
}

// Until its first answer, a new endpoint cannot be told from new ones that hang.
func TestANewEndpointAmongNewOnesThatHangIsLateByOneAnswerAtMost(t *testing.T) {
	stream{ownApp, moderatelyFast, 0, large}.wantOnTime(t, crowd{7, 30, neverAnswers, 0, large}, moderatelyFast)
	stream{ownApp, moderatelyFast, 0, large}.wantOnTime(t, crowd{20, 30, neverAnswers, 0, large}, moderatelyFast)
	stream{ownApp, moderatelyFast, 0, small}.wantOnTime(t, crowd{500, 3, neverAnswers, 0, small}, moderatelyFast)
}

func TestOneTimeoutMovesAnApplicationsSilentEndpointsOutOfTheWay(t *testing.T) {
	timeout := outbound.DefaultSettings().Timeout
	stream{ownApp, fastAnswer, fastAnswer, large}.wantOnTime(t, crowd{50, 30, neverAnswers, fastAnswer, large}, timeout)
	stream{ownApp, moderatelyFast, moderatelyFast, large}.wantOnTime(t, crowd{7, 30, neverAnswers, moderatelyFast, large}, timeout+moderatelyFast)
	stream{ownApp, moderatelyFast, moderatelyFast, small}.wantOnTime(t, crowd{100, 30, neverAnswers, moderatelyFast, small}, timeout)
}
