package manage

import (
	"cmp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

func checkText(field, text string, most int) error {
	if utf8.RuneCountInString(text) > most {
		return Invalid(field, "must have at most %d characters", most)
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return Invalid(field, "must be UTF-8, without NUL")
	}
	return nil
}

// checkLine validates a short text that is shown on one line, such as a name.
func checkLine(field, text string) error {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return Invalid(field, "must have no control characters, such as NUL or a line break")
	}
	return checkText(field, text, MaxLabel)
}

func checkName(field, name string) error {
	if !outbound.ValidName(name) {
		return Invalid(field, "must be %s", outbound.NameRule)
	}
	return nil
}

// checkUID validates an optional name, such as a uid or an event id. An empty one means that there is none.
func checkUID(field, name string) error {
	if name == "" {
		return nil
	}
	return checkName(field, name)
}

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > MaxMetadata {
		return Invalid("metadata", "must have at most %d entries", MaxMetadata)
	}
	for key, value := range metadata {
		if checkText("", key, MaxMetadataKey) != nil || checkText("", value, MaxMetadataValue) != nil {
			return Invalid("metadata", "must have keys of at most %d characters and values of at most %d, without NUL", MaxMetadataKey, MaxMetadataValue)
		}
	}
	return nil
}

func checkList(field string, list []string, most int, valid func(string) bool, rule string) error {
	if len(list) > most {
		return Invalid(field, "must have at most %d entries", most)
	}
	for _, entry := range list {
		if !valid(entry) {
			return Invalid(field, "must each be %s, and %.64q is not", rule, entry)
		}
	}
	return nil
}

func checkEventTypes(field string, filters []string) error {
	return checkList(field, filters, MaxEventTypes, outbound.ValidFilter, outbound.NameRule+", or a family such as invoice.*")
}

func checkChannels(field string, channels []string) error {
	return checkList(field, channels, MaxChannels, nameWith(":+"), "1 to 256 letters, digits, '.', '_', '-', ':' or '+'")
}

func checkTags(field string, tags []string) error {
	return checkList(field, tags, MaxTags, nameWith(`/\#`), `1 to 256 letters, digits, '.', '_', '-', '/', '\' or '#'`)
}

// nameWith returns a validator like outbound.ValidName that also allows the characters in more.
func nameWith(more string) func(string) bool {
	return func(text string) bool {
		return outbound.ValidName(strings.Map(func(r rune) rune {
			if strings.ContainsRune(more, r) {
				return '.'
			}
			return r
		}, text))
	}
}

// listOf returns a list with text as its only entry, or nil if text is empty.
func listOf(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}

func checkStatusClass(field string, class *int) error {
	if class := valueOrZero(class); class < 0 || class > 500 || class%100 != 0 {
		return Invalid(field, "must be 0, 100, 200, 300, 400 or 500")
	}
	return nil
}

// checkTimeRange accepts a zero until, which means that the range has no end.
func checkTimeRange(since, until time.Time) error {
	if !until.IsZero() && until.Before(since) {
		return Invalid("until", "must not be before since")
	}
	return nil
}

func checkLifetime(field string, d, least time.Duration) error {
	if d < least || d > MaxLifetime {
		return Invalid(field, "must be from %d to %d seconds", least/time.Second, MaxLifetime/time.Second)
	}
	return nil
}

// checkPage validates a request for a page of a list, and fills in the default limit.
func checkPage(p *paging.Page) error {
	if p.Limit = cmp.Or(p.Limit, DefaultLimit); p.Limit < 1 || p.Limit > MaxLimit {
		return Invalid("limit", "must be from 1 to %d", MaxLimit)
	}
	if p.Order != "" && p.Order != paging.Ascending && p.Order != paging.Descending {
		return Invalid("order", "must be %s or %s", paging.Ascending, paging.Descending)
	}
	return nil
}

func checkFilter(f store.MessageFilter, p *paging.Page) error {
	return cmp.Or(checkPage(p), checkEventTypes("event_types", f.EventTypes), checkChannels("channel", listOf(f.Channel)), checkTags("tag", listOf(f.Tag)))
}
