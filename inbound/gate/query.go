package gate

import (
	"errors"
	"io"
	"net/http"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/inbound/intake"
	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
)

// maxForm is the size of the largest form that a gate with a Query reads, and so lets through.
const maxForm = 4 << 30

// A spooledForm is a request's body that a gate has read, for the handlers that follow.
type spooledForm struct {
	io.Reader
	whole *intake.Body
}

func (spooledForm) Close() error { return nil }

// serveByQuery is Serve for a request under the path of a gate that has a Query. The guarded parameter may be at
// the very end of a form, so the whole form is read and searched before the app gets any of it.
func (g *Gate) serveByQuery(w http.ResponseWriter, r *http.Request, next Handler) error {
	if g.Query.InURL(r.URL) || g.Query.InURL(g.Host.Origin(r).URL) {
		return g.guard(w, r, next)
	}
	if !widepath.MayBeForm(r) {
		return next(w, r)
	}
	form, spooled := r.Body.(spooledForm)
	if !spooled {
		var err error
		if form.whole, err = bodies.ReadUpload(http.NewResponseController(w), r.Body, r.ContentLength, maxForm); err != nil {
			g.refuseForm(w, r, err)
			return nil
		}
		defer form.whole.Close()
	}
	has, err := g.Query.InForm(r.Header, form.whole.Open())
	switch r.Body = (spooledForm{form.whole.Open(), form.whole}); {
	case err != nil:
		g.refuseForm(w, r, errors.Join(intake.ErrSpool, err))
		return nil
	case has:
		return g.guard(w, r, next)
	}
	return next(w, r)
}

// refuseForm answers a form that could not be read. It is not known to be the source's, so it is not counted.
func (g *Gate) refuseForm(w http.ResponseWriter, r *http.Request, err error) {
	p := g.unreadable(err)
	if errors.Is(err, intake.ErrTooLarge) {
		p.Detail = "the form is over 4 GiB, the most that this site can take"
	}
	g.Log.Warn("a form could not be searched for the guarded parameter",
		zap.String("reason", p.Reason), zap.String("detail", p.Detail), zap.String("path", r.URL.Path), zap.Error(p.Err))
	w.Header().Set("Connection", "close")
	p.Write(w)
}
