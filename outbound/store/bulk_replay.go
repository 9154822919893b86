package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// countedAtOnce is how many deliveries one step of CountBulkReplay reads. Given
// many more ids, PostgreSQL may scan a table and parse the list for each row.
const countedAtOnce = 125

// A ReplayFilter chooses the deliveries of a bulk replay. The zero value takes all
// but those whose payload is erased, and those that wait for their first attempt.
type ReplayFilter struct {
	// Since and Until are about the messages' publication. A zero Until has no end.
	Since time.Time `json:"-"`
	Until time.Time `json:"-"`
	// EventTypes are names, or families such as "invoice.*".
	EventTypes []string `json:"eventTypes,omitempty"`
	Channel    string   `json:"channel,omitempty"`
	Tag        string   `json:"tag,omitempty"`
	// States, if any, are those to take.
	States []outbound.State `json:"states,omitempty"`
	// StatusClass, unless nil, is that of the last attempt: 100, 200 and so on, or 0 for no response.
	StatusClass *int `json:"statusClass,omitempty"`
}

func (f *ReplayFilter) states() []outbound.State {
	if len(f.States) == 0 {
		return everyState
	}
	return f.States
}

func (f *ReplayFilter) takes(d outbound.Delivery) bool {
	return slices.Contains(f.states(), d.State) && (d.State != outbound.Pending || d.Tries > 0)
}

// span returns the range of message ids to replay. It ends at the present, or the replay would keep up with
// new messages and send each of them twice.
func (f *ReplayFilter) span() paging.Span {
	from, until := publishedBetween(f.Since, f.Until)
	return paging.Span{From: from, Until: min(until, timeid.New())}
}

// StartBulkReplay starts a BulkReplay task. It returns ErrNotFound or
// ErrDisabled for an endpoint that could not take the deliveries.
func (s *Store) StartBulkReplay(ctx context.Context, endpoint outbound.ID, f ReplayFilter) (Task, error) {
	at := f.span()
	return s.startReplay(ctx, Task{Kind: BulkReplay, Subject: endpoint, position: at.From, until: at.Until, filter: f})
}

// CountBulkReplay returns how many deliveries StartBulkReplay would send. It
// looks at up to MaxCounted, and past that the count is not exact.
func (s *Store) CountBulkReplay(ctx context.Context, endpoint outbound.ID, f ReplayFilter) (count int, exact bool, err error) {
	at := f.span()
	for examined := 0; examined < MaxCounted && at.From < at.Until; examined += countedAtOnce {
		var some []outbound.ID
		if some, at.From, err = s.replayable(ctx, endpoint, &f, at, countedAtOnce); err != nil {
			return 0, false, err
		}
		count += len(some)
	}
	return count, at.From >= at.Until, nil
}

// replayable looks at an endpoint's first n deliveries in a span. It returns the
// messages of those that pass a filter, and where the rest of the span begins.
func (s *Store) replayable(ctx context.Context, endpoint outbound.ID, f *ReplayFilter, at paging.Span, n int) (taken []outbound.ID, rest outbound.ID, err error) {
	rows, err := s.deliveriesInStates(ctx, endpoint, f.states(), at, n+1)
	if err != nil {
		return nil, 0, err
	}
	slices.SortFunc(rows, func(a, b *DeliveryRecord) int { return cmp.Compare(a.Message, b.Message) })
	if rest = at.Until; len(rows) > n {
		rows, rest = rows[:n], rows[n].Message
	}
	rows = slices.DeleteFunc(rows, func(d *DeliveryRecord) bool { return !f.takes(d.Delivery) })
	messages, err := messagesOf(ctx, s, rows, func(d *DeliveryRecord) outbound.ID { return d.Message })
	if err != nil {
		return nil, 0, err
	}
	wanted := MessageFilter{EventTypes: f.EventTypes, Channel: f.Channel, Tag: f.Tag}
	for _, d := range rows {
		if m := messages[d.Message]; wanted.keeps(m) && !m.Deleted {
			taken = append(taken, d.Message)
		}
	}
	if f.StatusClass != nil {
		taken, err = s.lastAnsweredIn(ctx, *f.StatusClass, endpoint, taken)
	}
	return taken, rest, err
}

// lastAnsweredIn returns those of some messages whose last attempt at an endpoint got a status of a class.
func (s *Store) lastAnsweredIn(ctx context.Context, class int, endpoint outbound.ID, messages []outbound.ID) ([]outbound.ID, error) {
	matches := map[outbound.ID]bool{}
	err := s.db.Read(ctx).Query(`SELECT message, status FROM attempts WHERE `+s.db.In("message")+` AND endpoint + 0 = ? ORDER BY id + 0`,
		func(r database.Row) error {
			var message outbound.ID
			var status int
			err := r.Scan(&message, &status)
			matches[message] = status/100*100 == class
			return err
		}, database.List(s.db, messages), endpoint)
	return slices.DeleteFunc(messages, func(id outbound.ID) bool { return !matches[id] }), err
}

// nextToBulkReplay locks a task's next deliveries, and moves it past them.
func (s *Store) nextToBulkReplay(tx *database.Tx, t *Task) ([]outbound.Delivery, error) {
	messages, rest, err := s.replayable(tx.Context(), t.Subject, &t.filter, paging.Span{From: t.position, Until: t.until}, batchSize)
	if err != nil {
		return nil, err
	}
	if t.position = rest; rest >= t.until {
		t.Status = Finished
	}
	found, err := lockDeliveries(tx, s.db.ForUpdate(), s.db.In("message")+` AND endpoint + 0 = ? ORDER BY message`, database.List(s.db, messages), t.Subject)
	// Another node may have recorded an attempt before the lock was taken.
	return slices.DeleteFunc(found, func(d outbound.Delivery) bool { return !t.filter.takes(d) }), err
}
