package verifier

import (
	"strconv"
	"strings"
	"time"
)

// A TimeFormat is how a timestamp is written.
type TimeFormat string

// The formats of a timestamp. The numbers count from 1970.
const (
	Seconds      TimeFormat = "seconds"
	Milliseconds TimeFormat = "milliseconds"
	RFC3339      TimeFormat = "rfc3339"
)

// maxTimestampDigits is long enough for a count of nanoseconds, so that such a timestamp is refused as
// being ahead of the clock and not as malformed.
const maxTimestampDigits = 19

// farFuture caps a count of seconds, because time.Unix overflows on the largest values.
const farFuture = 1 << 50

func (f TimeFormat) format(t time.Time) string {
	switch f {
	case RFC3339:
		return t.UTC().Format(time.RFC3339)
	case Milliseconds:
		return strconv.FormatInt(t.UnixMilli(), 10)
	default:
		return strconv.FormatInt(t.Unix(), 10)
	}
}

// setTime parses a timestamp into the envelope. It refuses a number with a leading 0. Some schemes sign
// the timestamp directly after the body, and an attacker could otherwise move zeros from the end of the
// body into the timestamp.
func (e *envelope) setTime(text string, f TimeFormat) *Refusal {
	var err error
	if e.timestamp = text; f == RFC3339 {
		if e.time, err = time.Parse(time.RFC3339, text); err != nil {
			return refuse(MalformedHeader, "the timestamp is not an RFC 3339 time, such as 2030-01-31T12:00:00Z")
		}
		return nil
	}
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || len(text) > maxTimestampDigits || !allDigits(text) || len(text) > 1 && text[0] == '0' {
		return refuse(MalformedHeader, "the timestamp is not a whole number of %s since 1970", f)
	}
	if e.time = time.Unix(min(count, farFuture), 0); f == Milliseconds {
		e.time = time.UnixMilli(count)
	}
	return nil
}

// setTimeFromBody is setTime for a timestamp that is in the body.
func (e *envelope) setTimeFromBody(text string, f TimeFormat) *Refusal {
	refusal := e.setTime(text, f)
	if refusal != nil {
		return refuse(MalformedBody, "in the body, %s", refusal.Detail)
	}
	return nil
}

// A timeWindow is how far a timestamp may be behind the clock, and how far ahead.
type timeWindow struct{ past, future time.Duration }

func (w timeWindow) check(at, now time.Time, f TimeFormat) *Refusal {
	switch age := now.Sub(at); {
	case age > w.past:
		return refuse(TimestampTooOld, "the timestamp is %s behind this server's clock, and the tolerance is %s", age.Round(time.Second), w.past)
	case age >= -w.future:
		return nil
	case f == Seconds && now.Sub(time.UnixMilli(at.Unix())).Abs() < 365*day:
		return refuse(TimestampInMilliseconds, "the timestamp is in milliseconds; the sender must use seconds")
	default:
		return refuse(TimestampTooNew, "the timestamp is %s ahead of this server's clock, and the tolerance is %s", age.Abs().Round(time.Second), w.future)
	}
}

func allDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
