package outbound

import "time"

// A State is where a delivery stands. The numbers are those of the API.
type State int

// The states.
const (
	Delivered State = 0
	Pending   State = 1
	Abandoned State = 2
	Held      State = 4
)

// Name returns the word for the state.
func (s State) Name() string {
	return [...]string{Delivered: "delivered", Pending: "pending", Abandoned: "abandoned", Held: "held"}[s]
}

// A Delivery is one message on its way to one endpoint.
type Delivery struct {
	Message, Endpoint ID
	State             State
	// Tries counts the failed attempts on the present schedule.
	Tries int
	// Resends counts the attempts that were asked for outside the retry schedule, and are yet to be made. They
	// are made before the next retry.
	Resends int
	// Replayed is set if a replay task, not the retry schedule, planned the next attempt.
	Replayed bool
	// Scheduled is set if the message has a DeliverAt. An ordered endpoint gets such a delivery at that time,
	// outside its order.
	Scheduled bool
	// Due is when the next scheduled attempt is, while Pending. It is on the
	// store's steady clock.
	Due time.Time
}

// WebhookID returns the id that every attempt carries.
func (d Delivery) WebhookID() string { return WebhookID(d.Message, d.Endpoint) }

// Manual reports whether somebody asked for the next attempt.
func (d Delivery) Manual() bool { return d.Resends > 0 || d.Replayed }

// Wake returns when the next attempt is, be it a resend or a scheduled one, and false if none is planned.
func (d Delivery) Wake(now time.Time) (time.Time, bool) {
	if d.Resends > 0 {
		return now, true
	}
	return d.Due, d.State == Pending
}

// Restarted returns the delivery pending, at the start of a new schedule. One
// whose message's DeliverAt is yet to come still waits for that.
func (d Delivery) Restarted(now time.Time) Delivery {
	if early := d.Scheduled && d.Tries == 0 && d.Due.After(now); !early {
		d.Due = now
	}
	d.State, d.Tries = Pending, 0
	return d
}

// RetriedNow returns a delivery that waits for a retry as due now. The attempt is an extra one: if it
// fails, the wait that was cut short begins again.
func (d Delivery) RetriedNow(now time.Time) Delivery {
	d.Tries, d.Due = d.Tries-1, now
	return d
}

// Counts is how many stored deliveries are in each state.
type Counts struct{ Delivered, Pending, Abandoned, Held int64 }

// Of returns the count for one state.
func (c *Counts) Of(s State) *int64 {
	return [...]*int64{Delivered: &c.Delivered, Pending: &c.Pending, Abandoned: &c.Abandoned, Held: &c.Held}[s]
}
