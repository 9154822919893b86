package inbound

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
)

// DefaultName is the name of a source's only destination that is given by a URL alone.
const DefaultName = "default"

// NameRule says in words what ValidName checks.
const NameRule = "1 to 64 letters, digits, '.', '_' or '-', beginning with a letter or digit"

// A written name has no colon, so none can be mistaken for a host:port.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// ValidName reports whether a config may give a destination this name.
func ValidName(text string) bool { return namePattern.MatchString(text) }

// AddressOf returns the Address of a destination that is given by a URL alone.
func AddressOf(upstream *url.URL) string {
	port := "80"
	if upstream.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(strings.ToLower(upstream.Hostname()), cmp.Or(upstream.Port(), port))
}

// Settings are how a destination is delivered to. docs/queue.md says what each does.
type Settings struct {
	EventTypes  EventTypes
	Timeout     time.Duration
	Schedule    delivery.Schedule
	Concurrency int
	// Rate is the most attempts in a second, or 0 for no limit.
	Rate float64
	// GiveUpAfter is 0 for never.
	GiveUpAfter time.Duration
	// Retention is 0 to use the retention of webhook_dispatch.
	Retention time.Duration
}

// DefaultSettings returns the settings of a webhook_queue that has only a URL. They
// lack the Concurrency, whose default is the dispatcher's.
func DefaultSettings() Settings {
	return Settings{
		Timeout: 30 * time.Second,
		Schedule: delivery.Schedule{
			time.Second, 5 * time.Second, 15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute,
		},
	}
}

// A Declaration is a destination as a config describes it. It has a Name, or
// else an Address.
type Declaration struct {
	Source, Name, Address string
	// Block is equal for the declarations of one webhook_queue.
	Block int
	Settings
}

// A Destination is where one source's queued webhooks go, as the store knows it.
// It outlives the configs that declare it.
type Destination struct {
	ID           ID
	Source, Name string
	// Address is set if the last config that had it gave a URL and no name. Sole is
	// set if the source had no other such destination then.
	Address string
	Sole    bool
	// Block is equal for the destinations that one webhook_queue has, or has had.
	Block      ID
	EventTypes EventTypes
	Retention  time.Duration

	Paused bool
	// Resumed is when its last pause ended, on the steady clock.
	Resumed time.Time
	// Alert is DestinationStuck or DestinationHeld from when that event is raised until the destination recovers, and
	// otherwise empty.
	Alert EventType

	// Pending and Abandoned count its unsent deliveries.
	Pending, Abandoned int64
}

// Unsent is how many of its deliveries are neither made nor discarded.
func (d *Destination) Unsent() int64 { return d.Pending + d.Abandoned }
