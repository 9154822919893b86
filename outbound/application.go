package outbound

import (
	"strings"
	"time"
)

// NotifyApplication is the uid of the application that the gateway keeps for
// itself. It holds the operational events for the notify URL.
const NotifyApplication = "caddy.notify"

// An Application is a customer: the owner of endpoints and messages.
type Application struct {
	ID       ID
	UID      string // empty if it has none
	Name     string
	Metadata map[string]string
	Updated  time.Time
}

// Reserved reports whether a uid belongs to the gateway. No customer's token reaches such an application,
// and nobody publishes to it or changes it. Stores of release 0.1.0 have webhook_queue's data under
// caddy.queue, and package upgrade treats anything under that uid as such data.
func Reserved(uid string) bool { return uid == NotifyApplication || uid == "caddy.queue" }

// MaxName is the length of the longest uid, event id, event type or channel.
const MaxName = 256

const nameCharacters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._-"

// NameRule says in words what ValidName checks.
const NameRule = "1 to 256 letters, digits, '.', '_' or '-'"

// ValidName reports whether text can be a uid, an event id or an event type.
func ValidName(text string) bool {
	return text != "" && len(text) <= MaxName && !strings.ContainsFunc(text, func(r rune) bool {
		return !strings.ContainsRune(nameCharacters, r)
	})
}

// ValidFilter reports whether text is an event type, or a family such as "invoice.*".
func ValidFilter(text string) bool { return ValidName(strings.TrimSuffix(text, ".*")) }
