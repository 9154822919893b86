package console

import (
	"context"
	"crypto/sha256"
	"net/http"
)

// nonceField is a hidden field in every form that changes something. Its value is random each time the form is
// rendered.
const nonceField = "once"

// submitOnce runs a form's action, unless the same form has already taken effect. A hash of the form is stored
// in the transaction of its change, so if two copies arrive together, even on different nodes, only one
// commits. A repeated form is redirected to pageAfterRepeat.
func (v *visit) submitOnce(act func(*visit) error) error {
	if v.r.Method != http.MethodPost || !v.r.PostForm.Has(nonceField) {
		return act(v)
	}
	key := sha256.Sum256([]byte(v.r.URL.Path + "?" + v.r.PostForm.Encode()))
	ctx := v.r.Context()
	v.alreadySubmitted = func(ctx context.Context) bool { return v.store.FormWasSent(ctx, key[:]) }
	if v.alreadySubmitted(ctx) {
		return v.redirect(v.pageAfterRepeat(), "repeated")
	}
	v.r = v.r.WithContext(v.store.NoteFormSent(ctx, key[:]))
	err := act(v)
	if err != nil && v.alreadySubmitted(ctx) {
		return v.redirect(v.pageAfterRepeat(), "repeated")
	}
	return err
}

// pageAfterRepeat returns the page of the application or the source in the request's path. The form's own page
// may no longer exist, if the first submission deleted what it showed.
func (v *visit) pageAfterRepeat() string {
	switch {
	case v.app != nil:
		return appPath(v.app.ID)
	case v.sourceName() != "":
		return sourcePath(v.sourceName())
	}
	return "apps"
}
