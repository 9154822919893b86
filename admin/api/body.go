package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound/intake"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

const (
	// maxBody bounds a request that carries no message.
	maxBody = 256 << 10
	// customerBodyTimeout is how long a caller with an application's token may take to send a body.
	customerBodyTimeout = 30 * time.Second
)

// largeBodies spools the operator's large request bodies while they arrive and wait, and the answers to
// them while those are sent. A body is loaded into memory only while its request is worked on, so a caller
// who sends or reads slowly keeps no other waiting.
var largeBodies = intake.NewSpool(os.TempDir(), intake.Limits{Memory: 16 << 20, Disk: 8 << 30, Loaded: 8 << 20})

func (c *call) readBody() (err error) {
	limit, tooLarge := max(maxBody, c.route.largeBody), bodyTooLarge
	if c.route.bodyLimit != nil {
		most := c.service.Settings().MaxPayload
		limit, tooLarge = c.route.bodyLimit(most), func(int64) *manage.Problem { return manage.TooLarge(most) }
	}
	switch length := c.r.ContentLength; {
	case length > limit:
		err = intake.ErrTooLarge
	case length == 0:
	case c.Role == "":
		// An application's token may have only a few requests open, and each is small enough to keep in memory.
		deadline := http.NewResponseController(c.w)
		_ = deadline.SetReadDeadline(time.Now().Add(customerBodyTimeout)) // Caddy's stall timeout is behind it
		if err = c.readDirectly(limit); err == nil {
			_ = deadline.SetReadDeadline(time.Time{})
		}
	case length > 0 && length <= intake.Small:
		err = c.readDirectly(limit)
	default:
		err = c.readThroughSpool(limit)
	}

	outer, limitedByCaddy := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		c.bodyRead, c.ctx = true, database.WithSize(c.ctx, len(c.body))
		return nil
	case limitedByCaddy:
		return bodyTooLarge(outer.Limit)
	case errors.Is(err, intake.ErrTooLarge):
		return tooLarge(limit)
	case errors.Is(err, intake.ErrBusy):
		return &manage.Problem{Status: http.StatusServiceUnavailable, Code: "overloaded", Detail: err.Error()}
	case errors.Is(err, intake.ErrSpool):
		// The cause is for the log alone.
		return errors.Join(&manage.Problem{Status: http.StatusServiceUnavailable, Code: "spool_unavailable", Detail: intake.ErrSpool.Error()}, err)
	}
	return &manage.Problem{Status: http.StatusBadRequest, Code: "body_incomplete", Detail: "the body did not arrive whole, or not in time"}
}

func (c *call) readDirectly(limit int64) (err error) {
	if c.r.ContentLength >= 0 {
		c.body = make([]byte, c.r.ContentLength)
		_, err = io.ReadFull(c.r.Body, c.body)
		return err
	}
	if c.body, err = io.ReadAll(io.LimitReader(c.r.Body, limit+1)); int64(len(c.body)) > limit {
		return intake.ErrTooLarge
	}
	return err
}

// readThroughSpool spools the whole body, and then waits until there is room to load it into memory.
func (c *call) readThroughSpool(limit int64) error {
	spooled, err := largeBodies.Read(http.NewResponseController(c.w), c.r.Body, c.r.ContentLength, limit)
	if err != nil {
		return err
	}
	defer spooled.Close()
	c.body, c.unload, err = spooled.Load(c.ctx)
	return err
}

// releaseBody drops the request's body, which makes room in memory for the next large one.
func (c *call) releaseBody() {
	if c.unload != nil {
		c.unload()
	}
	c.body, c.unload = nil, nil
}

// writeBody sends an answer's body. The answer to a publish repeats the payload, so a large one is moved to
// the spool before the request's memory is released.
func (c *call) writeBody(body []byte) {
	var answer io.Reader = bytes.NewReader(body)
	if size := int64(len(body)); c.unload != nil && size > intake.Small {
		// The message is stored by now, so if the spool fails the answer is still sent, from memory.
		if spooled, err := largeBodies.Read(noConn{}, bytes.NewReader(body), size, size); err == nil {
			defer spooled.Close()
			answer = spooled.Open()
		}
	}
	c.releaseBody()
	_, _ = io.Copy(c.w, answer) // a caller that has gone needs no answer
}

// noConn is the intake.Conn of a body that comes from memory.
type noConn struct{}

func (noConn) SetReadDeadline(time.Time) error { return nil }

func bodyTooLarge(limit int64) *manage.Problem {
	return &manage.Problem{Status: http.StatusRequestEntityTooLarge, Code: "body_too_large", Detail: fmt.Sprintf("the body is larger than %d bytes", limit)}
}
