package manage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// A Problem is an error whose text is safe to show to any caller.
type Problem struct {
	// Status is the HTTP status, and Code is a machine-readable name for the error.
	Status int
	Code   string
	// Field is the API's name of the invalid input, if there is one. A nested field is written "application.name".
	Field  string
	Detail string
}

func (p *Problem) Error() string { return p.Detail }

// ErrUnauthorized is for a token that is missing, unknown, expired or revoked.
var ErrUnauthorized = &Problem{
	Status: http.StatusUnauthorized, Code: "authentication_failed",
	Detail: "the token is missing, wrong, expired or revoked",
}

// ErrChangedMeanwhile refuses an edit that is based on an outdated version, because it would overwrite
// somebody else's change.
var ErrChangedMeanwhile = conflict("changed_meanwhile", "", "this was changed after you opened the form")

// Explain converts any error to the Problem that the caller is shown. A Problem with a status of 500 or above
// hides the cause, so the original error should be logged.
func Explain(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	switch {
	case errors.Is(err, fairshare.ErrTooManyRequests):
		return &Problem{Status: http.StatusTooManyRequests, Code: "too_many_requests",
			Detail: "too many earlier requests are still in progress: read or close their answers, and try again"}
	case errors.Is(err, database.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return &Problem{Status: http.StatusServiceUnavailable, Code: "store_unavailable", Detail: "the store cannot be used just now: try again"}
	case errors.Is(err, store.ErrReserved):
		return forbidden("this application is the gateway's own: it cannot be published to, changed or given tokens")
	case errors.Is(err, store.ErrDisabled):
		return conflict("endpoint_disabled", "", "the endpoint is disabled: enable it first")
	case errors.Is(err, store.ErrErased):
		return conflict("payload_deleted", "", "the message's payload was deleted, so it cannot be sent again")
	case errors.Is(err, store.ErrScheduled):
		return conflict("not_due", "", "the message is scheduled for later, and is not sent before its deliverAt")
	case errors.Is(err, store.ErrKeyReused):
		return Invalid("idempotency-key", "was used before for a different request")
	case errors.Is(err, paging.ErrIterator):
		return Invalid("iterator", "must be one that a page of this list gave")
	}
	return &Problem{Status: http.StatusInternalServerError, Code: "internal_error", Detail: "the gateway failed: its log has the cause"}
}

// Invalid returns a 422 Problem. Its detail is the field's name followed by the formatted text.
func Invalid(field, format string, args ...any) *Problem {
	return &Problem{http.StatusUnprocessableEntity, "validation", field, field + " " + fmt.Sprintf(format, args...)}
}

// Within rewrites a 422 Problem about a field of a nested object, so that it names the parent object too. It
// returns any other error unchanged.
func Within(parent string, err error) error {
	if p, ok := errors.AsType[*Problem](err); ok && p.Status == http.StatusUnprocessableEntity {
		return &Problem{p.Status, p.Code, parent + "." + p.Field, "in " + parent + ": " + p.Detail}
	}
	return err
}

// RenameField rewrites a 422 Problem about the field from, for a caller who knows that field as to.
// It returns any other error unchanged.
func RenameField(err error, from, to string) error {
	if p, ok := errors.AsType[*Problem](err); ok && p.Status == http.StatusUnprocessableEntity && p.Field == from {
		return Invalid(to, "%s", strings.TrimPrefix(p.Detail, from+" "))
	}
	return err
}

func forbidden(detail string) *Problem {
	return &Problem{Status: http.StatusForbidden, Code: "insufficient_access", Detail: detail}
}

func conflict(code, field, detail string) *Problem {
	return &Problem{http.StatusConflict, code, field, detail}
}

// orMissing converts store.ErrNotFound to a 404 Problem that names what was not found. It returns any other
// error unchanged.
func orMissing(err error, what string) error {
	if errors.Is(err, store.ErrNotFound) {
		return &Problem{Status: http.StatusNotFound, Code: "not_found", Detail: "there is no such " + what}
	}
	return err
}

// IsNotFound reports whether err is a 404 Problem.
func IsNotFound(err error) bool { return err != nil && Explain(err).Status == http.StatusNotFound }

// orTaken converts store.ErrExists to a 409 Problem that names the field which must be unique. It returns any
// other error unchanged.
func orTaken(err error, field, what string) error {
	if errors.Is(err, store.ErrExists) {
		return conflict("conflict", field, "another "+what+" has this "+field)
	}
	return err
}
