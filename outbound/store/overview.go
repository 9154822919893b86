package store

import (
	"context"
	"fmt"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// The queries behind the console's figures and the gauges. They read running
// totals and the first entries of indexes, so their cost follows the number of
// endpoints, and not that of deliveries.

// Everyone stands for all applications together.
const Everyone outbound.ID = 0

// An Hour is the attempts that began in one hour.
type Hour struct {
	Start             time.Time
	Succeeded, Failed int64
}

// Activity returns the last n hours of an application or of Everyone, oldest
// first. The last is the present one.
func (s *Store) Activity(ctx context.Context, application outbound.ID, n int) ([]Hour, error) {
	hours, numbers := make([]Hour, n), make([]int64, n)
	first := hourOf(time.Now()) - int64(n) + 1
	for i := range hours {
		numbers[i] = first + int64(i)
		hours[i].Start = time.Unix(numbers[i]*3600, 0).UTC()
	}
	return hours, s.db.Read(ctx).Query(`SELECT hour, succeeded, failed FROM activity WHERE `+s.db.In("hour")+` AND application = ?`,
		func(r database.Row) error {
			var hour, succeeded, failed int64
			if err := r.Scan(&hour, &succeeded, &failed); err != nil {
				return err
			}
			hours[hour-first].Succeeded += succeeded
			hours[hour-first].Failed += failed
			return nil
		}, database.List(s.db, numbers), application)
}

// A Standing is how one endpoint is doing.
type Standing struct {
	Application, Endpoint outbound.ID
	Kind                  outbound.Kind
	Disabled              outbound.DisabledReason
	outbound.Counts
	// Failures is the length of its present run of failed attempts.
	Failures int
	// Oldest is the first message that is pending for it, or 0. One with a DeliverAt
	// counts as if it had been published then, and until then not at all.
	Oldest outbound.ID
	// Overdue is how long its most overdue attempt has waited for its turn.
	Overdue time.Duration
	// Retrying is set if one of its oldest pending deliveries has failed, whatever became of later ones.
	Retrying bool
	// Recoverable is set if one of its newest held or abandoned deliveries still has its payload.
	Recoverable bool
}

// Failing reports whether the endpoint is enabled, and its last attempt failed. With nothing
// left that could be sent to it, no attempt would ever end that, so it does not count.
func (s Standing) Failing() bool {
	return s.Disabled == outbound.Enabled && s.Failures > 0 && (s.Pending > 0 || s.Recoverable)
}

// Broken reports whether the endpoint is disabled without anyone having chosen so.
func (s Standing) Broken() bool {
	return s.Disabled == outbound.DisabledGone || s.Disabled == outbound.DisabledFailing
}

// notable selects each endpoint that is disabled, is failing, or has deliveries
// that did not arrive.
const notable = `SELECT id FROM endpoints WHERE disabled <> ''
	UNION SELECT endpoint FROM outages
	UNION SELECT endpoint FROM delivery_counts WHERE pending <> 0 OR abandoned <> 0 OR held <> 0`

// These select among the deliveries that are pending for endpoint e. No index tells those with
// a DeliverAt from the others, and there may be millions, so each looks at the first 100 alone.
const (
	// oldestPending selects the first message without a DeliverAt. Given "endpoint = e.id",
	// PostgreSQL may look for it by reading all history in the order of the primary key.
	oldestPending = `SELECT message FROM (SELECT message, state, endpoint, scheduled FROM deliveries
		WHERE (state, endpoint) >= (1, e.id + 0) ORDER BY state, endpoint, message LIMIT 100) AS oldest
		WHERE state = 1 AND endpoint = e.id AND NOT scheduled LIMIT 1`
	// oldestDue is the fallback when oldestPending finds none. It looks among the deliveries that are due
	// soonest.
	oldestDue = `SELECT min(message) FROM (SELECT message, state, scheduled FROM deliveries
		WHERE endpoint = e.id AND wake IS NOT NULL ORDER BY wake LIMIT 100) AS soonest WHERE state = 1 AND NOT scheduled`
	// anyRetrying tells whether one of the oldest pending deliveries has failed.
	anyRetrying = `EXISTS (SELECT 1 FROM (SELECT state, endpoint, tries FROM deliveries
		WHERE (state, endpoint) >= (1, e.id + 0) ORDER BY state, endpoint, message LIMIT 100) AS oldest
		WHERE state = 1 AND endpoint = e.id AND tries > 0)`
)

// anyWithPayload tells whether one of endpoint e's newest 100 deliveries in a state has its payload.
func anyWithPayload(state outbound.State) string {
	return fmt.Sprintf(`EXISTS (SELECT 1 FROM (SELECT message, state, endpoint FROM deliveries
		WHERE (state, endpoint) <= (%[1]d, e.id + 0) ORDER BY state DESC, endpoint DESC, message DESC LIMIT 100) AS newest
		WHERE state = %[1]d AND endpoint = e.id AND (SELECT length(payload) FROM messages WHERE id = message) IS NOT NULL)`, state)
}

// firstDeliverAt selects the earliest DeliverAt among endpoint e's 100 soonest scheduled deliveries and
// resends. A DeliverAt that had already passed at publication counts as the time of publication, which is
// in the id.
var firstDeliverAt = func() string {
	epoch := outbound.ID(0).Time()
	published := fmt.Sprintf(`id / %d + %d`, timeid.FirstAt(epoch.Add(time.Millisecond)), epoch.UnixMilli())
	return `SELECT min((SELECT CASE WHEN deliver_at < ` + published + ` THEN ` + published + ` ELSE deliver_at END FROM messages WHERE id = message))
		FROM (SELECT message, state FROM deliveries WHERE endpoint = e.id AND wake IS NOT NULL AND (scheduled OR resends > 0)
			ORDER BY wake LIMIT 100) AS apart WHERE state = 1`
}()

// Standings returns those of an application's endpoints. For Everyone it leaves
// out the endpoints of which there is nothing to report.
func (s *Store) Standings(ctx context.Context, application outbound.ID) ([]Standing, error) {
	which, args := `e.application = ?`, []any{application}
	if application == Everyone {
		which, args = `e.id IN (`+notable+`) AND e.kind <> ?`, []any{string(outbound.FormerQueue)}
	}
	now := s.now()
	return database.All(s.db.Read(ctx), func(r database.Row) (st Standing, err error) {
		var wake, scheduled int64
		err = r.Scan(&st.Application, &st.Endpoint, &st.Kind, &st.Disabled, &st.Delivered, &st.Pending, &st.Abandoned, &st.Held,
			&st.Failures, &st.Oldest, &scheduled, &wake, &st.Retrying, &st.Recoverable)
		if at := time.UnixMilli(scheduled); scheduled != 0 && at.Before(time.Now()) && (st.Oldest == 0 || at.Before(st.Oldest.Time())) {
			st.Oldest = timeid.FirstAt(at)
		}
		if wake != 0 {
			st.Overdue = time.Duration(max(now-wake, 0)) * time.Millisecond
		}
		return st, err
	}, `SELECT e.application, e.id, e.kind, e.disabled, `+sumCounts+`, coalesce(o.failures, 0),
			CASE WHEN sum(pending) > 0 THEN coalesce((`+oldestPending+`), (`+oldestDue+`), 0) ELSE 0 END,
			CASE WHEN sum(pending) > 0 THEN coalesce((`+firstDeliverAt+`), 0) ELSE 0 END,
			CASE WHEN sum(pending) > 0 THEN coalesce((SELECT wake FROM deliveries
				WHERE endpoint = e.id AND wake IS NOT NULL ORDER BY wake LIMIT 1), 0) ELSE 0 END,
			CASE WHEN sum(pending) > 0 THEN `+anyRetrying+` ELSE false END,
			CASE WHEN sum(abandoned) > 0 THEN `+anyWithPayload(outbound.Abandoned)+` ELSE false END
				OR CASE WHEN sum(held) > 0 THEN `+anyWithPayload(outbound.Held)+` ELSE false END
		FROM endpoints e LEFT JOIN outages o ON o.endpoint = e.id LEFT JOIN delivery_counts c ON c.endpoint = e.id
		WHERE `+which+` GROUP BY e.id, o.endpoint ORDER BY e.id`, args...)
}

// A Summary is the sum of some endpoints' Standings.
type Summary struct {
	Pending, Abandoned, Held int64
	// Age is how long ago the oldest pending message was published.
	Age time.Duration
	// Overdue is the longest that a due attempt has waited, among the endpoints
	// that are not failing: those that are get few connections on purpose.
	Overdue         time.Duration
	Failing, Broken int
	// Among the enabled endpoints that are not failing, Retrying counts those with a delivery that is being
	// retried, and Missing those with held or abandoned deliveries that can be recovered.
	Retrying, Missing int
}

// Add takes in one more endpoint.
func (sum *Summary) Add(s Standing) {
	sum.Pending, sum.Abandoned, sum.Held = sum.Pending+s.Pending, sum.Abandoned+s.Abandoned, sum.Held+s.Held
	if s.Oldest != 0 {
		sum.Age = max(sum.Age, time.Since(s.Oldest.Time()))
	}
	switch {
	case s.Failing():
		sum.Failing++
	case s.Broken():
		sum.Broken++
	case s.Disabled == outbound.Enabled:
		if sum.Overdue = max(sum.Overdue, s.Overdue); s.Retrying {
			sum.Retrying++
		}
		if s.Recoverable {
			sum.Missing++
		}
	}
}
