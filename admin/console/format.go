package console

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// templateFuncs are the functions that templates can call. None returns trusted HTML, so all of their output
// is escaped.
var templateFuncs = template.FuncMap{
	"appID":           outbound.ApplicationIDs.Format,
	"endpointID":      outbound.EndpointIDs.Format,
	"messageID":       outbound.MessageIDs.Format,
	"appPath":         appPath,
	"endpointPath":    endpointPath,
	"messagePath":     messagePath,
	"receiptID":       inbound.ReceiptIDs.Format,
	"sourcePath":      sourcePath,
	"receiptPath":     receiptPath,
	"destinationPath": destinationPath,
	"outcomeBadge":    outcomeBadge,
	"statusBadge":     func(status string) badge { return statusBadges[status] },
	"appName":         appName,
	"number":          number,
	"count":           count,
	"size":            func(bytes any) string { return humanize.IBytes(uint64(integer(bytes))) },
	"roughDuration":   roughDuration,
	"relative":        func(t time.Time) string { return relative(time.Until(t)) },
	"due":             func(t time.Time) bool { return time.Until(t) < time.Second },
	"latency":         latency,
	"resultBadge":     resultBadge,
	"response":        func(content []byte) body { return newBody(content, httpresult.MaxResponse) },
	"stateBadge":      func(s outbound.State) badge { return stateBadges[s] },
	"words":           func(name string) string { return strings.ReplaceAll(name, "_", " ") },
	"sentence":        sentence,
	"percent":         func(share float64) string { return strconv.FormatFloat(share, 'f', 2, 64) + "%" },
	"fieldProblem":    fieldProblem,
	"attemptID":       outbound.AttemptIDs.Format,
	"random":          rand.Text,
}

func appName(a *outbound.Application) string {
	if a.UID == outbound.NotifyApplication {
		return "Operational events"
	}
	return a.Name
}

// fieldProblem returns p if it is about the named field, and otherwise nil. The field "" means the form as a
// whole.
func fieldProblem(p *manage.Problem, field string) *manage.Problem {
	if p == nil || p.Field != field {
		return nil
	}
	return p
}

// sentence capitalizes a Problem's detail and adds a full stop.
func sentence(detail string) string {
	if detail == "" {
		return ""
	}
	_, size := utf8.DecodeRuneInString(detail)
	return strings.ToUpper(detail[:size]) + detail[size:] + "."
}

// integer converts a value of any integer type to int64, because templates cannot convert between types.
func integer(n any) int64 {
	value, _ := strconv.ParseInt(fmt.Sprint(n), 10, 64)
	return value
}

// number formats an integer with thousands separators.
func number(n any) string { return humanize.Comma(integer(n)) }

// count formats a number followed by the singular or the plural of a noun.
func count(n any, one, many string) string {
	if digits := number(n); digits != "1" {
		return digits + " " + many
	}
	return "1 " + one
}

// roughDuration formats a duration in a single unit, such as "5 min" or "3 days".
func roughDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d.Round(time.Minute)/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d.Round(time.Hour)/time.Hour)
	}
	return fmt.Sprintf("%d days", d.Round(day)/day)
}

// relative formats a time relative to now, such as "in 5 min" or "3 h ago". ahead is negative for the past.
func relative(ahead time.Duration) string {
	switch {
	case ahead >= time.Second:
		return "in " + roughDuration(ahead)
	case ahead > -5*time.Second:
		return "just now"
	}
	return roughDuration(-ahead) + " ago"
}

// latency formats the duration of one request.
func latency(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "<1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// A body is a payload or a response body, prepared for display.
type body struct {
	Text string
	// Cut is set if Text was truncated.
	Cut bool
}

// newBody returns at most the first limit bytes of content, as valid UTF-8. JSON that fits within the limit is
// indented.
func newBody(content []byte, limit int) body {
	// The size of indented JSON grows with the square of its depth, so JSON with very many brackets is not
	// indented.
	const mostBrackets = 1000
	var indented bytes.Buffer
	if len(content) <= limit && bytes.Count(content, []byte("["))+bytes.Count(content, []byte("{")) <= mostBrackets &&
		json.Indent(&indented, content, "", "  ") == nil && indented.Len() <= 4*limit {
		content, limit = indented.Bytes(), indented.Len()
	}
	return body{strings.ToValidUTF8(string(content[:min(len(content), limit)]), "\uFFFD"), len(content) > limit}
}
