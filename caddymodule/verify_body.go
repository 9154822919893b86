package caddymodule

import (
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/caddywebhooks/caddy-webhooks/internal/intake"
)

// bodies keeps the bodies of all guarded requests, so its limits are what
// strangers can make this process use.
var bodies = intake.NewSpool(os.TempDir(), intake.Limits{Memory: 32 << 20, Disk: 8 << 30, Loaded: 32 << 20})

// unreadable is the answer to a request whose body could not be taken in.
func (v *Verify) unreadable(err error) problem {
	tooLarge := func(setting string, limit int64) problem {
		return problem{status: http.StatusRequestEntityTooLarge, reason: "body_too_large",
			detail: fmt.Sprintf("the body is over %s, the %s of this endpoint", humanize.IBytes(uint64(limit)), setting)}
	}
	if limited, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge("request_body max_size", limited.Limit)
	}
	switch {
	case errors.Is(err, intake.ErrTooLarge):
		return tooLarge("max_body", v.maxBody)
	case errors.Is(err, intake.ErrBusy):
		return problem{status: http.StatusServiceUnavailable, reason: "overloaded", detail: err.Error()}
	case errors.Is(err, intake.ErrSpool):
		return spoolUnavailable(err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return problem{status: http.StatusRequestTimeout, reason: "body_timeout", detail: "the body took too long to arrive"}
	default:
		return problem{status: http.StatusBadRequest, reason: "body_incomplete", detail: "the body was cut short or badly framed", err: err}
	}
}

func spoolUnavailable(err error) problem {
	return problem{status: http.StatusServiceUnavailable, reason: "spool_unavailable", detail: intake.ErrSpool.Error(), err: err}
}
