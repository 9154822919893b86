package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
)

// field returns the value of a posted field, trimmed and with CRLF converted to LF.
func (v *visit) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.r.PostFormValue(name), "\r\n", "\n"))
}

// splitList splits text at commas and white space, and returns the entries sorted and without duplicates.
func splitList(list string) []string {
	found := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	slices.Sort(found)
	return slices.Compact(found)
}

// wholeNumber parses an integer field. An empty field is 0.
func wholeNumber(field, text string) (*int, error) {
	n, err := strconv.Atoi(text)
	if err != nil && text != "" {
		return nil, manage.Invalid(field, "must be a whole number")
	}
	return &n, nil
}

func emptyIfZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// fieldLabels maps the API's names of fields, which a Problem uses, to the forms' labels.
var fieldLabels = map[string]string{
	"url": "the URL", "eventTypes": "event types", "event_types": "event types", "throttleRate": "the rate limit", "timeoutSeconds": "the timeout",
	"caCertificate": "the CA certificate", "clientCertificate": "the client certificate", "clientKey": "the private key",
	"tokenUrl": "the token URL", "clientId": "the client id", "clientSecret": "the client secret", "legacySecret": "the secret",
	"app": "the application", "action": "actions",
}

// formProblem returns the Problem to show in a form, if err is one that the visitor can correct and then
// submit again. Otherwise it returns nil.
func (v *visit) formProblem(err error) *manage.Problem {
	p := *manage.Explain(err)
	if p.Status != http.StatusUnprocessableEntity && p.Status != http.StatusConflict {
		return nil
	}
	if v.alreadySubmitted != nil && v.alreadySubmitted(v.r.Context()) {
		return nil // the conflict is with the first submission of this same form, which submitOnce handles
	}
	if rest, ok := strings.CutPrefix(p.Detail, p.Field+" "); ok && fieldLabels[p.Field] != "" {
		p.Detail = fieldLabels[p.Field] + " " + rest
	}
	return &p
}

// A difference is a field whose stored value differs from the value in a form.
type difference struct{ Label, Stored string }

// differences returns the fields that differ. Each argument is a label, the stored value and the typed value.
func differences(fields ...[3]string) (found []difference) {
	for _, f := range fields {
		if f[1] != f[2] {
			found = append(found, difference{f[0], f[1]})
		}
	}
	return found
}
