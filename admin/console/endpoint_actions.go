package console

import (
	"context"
	"net/url"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// backToEndpoint returns err if an action failed. Otherwise it redirects to the endpoint's page, with the
// notice that done names.
func (v *visit) backToEndpoint(done string, err error) error {
	if err != nil {
		return err
	}
	return v.redirect(appPath(v.app.ID)+"/endpoints/"+url.PathEscape(v.endpointRef()), done)
}

func (v *visit) setDisabled(disabled bool) error {
	_, err := v.session.UpdateEndpoint(v.r.Context(), v.appRef(), v.endpointRef(), manage.EndpointFields{Disabled: &disabled})
	return err
}

func (v *visit) disable() error { return v.backToEndpoint("disabled", v.setDisabled(true)) }

// enable enables an endpoint. If the form asks for it, it also sends the held and abandoned deliveries.
func (v *visit) enable() error {
	if v.field("recover") == "" {
		return v.backToEndpoint("enabled", v.setDisabled(false))
	}
	if err := v.session.Require(manage.CreateAttempts); err != nil {
		return err
	}
	if err := v.setDisabled(false); err != nil {
		return err
	}
	return v.backToEndpoint("enabled", v.startRecovery())
}

func (v *visit) recoverAll() error { return v.backToEndpoint("recovering", v.startRecovery()) }

func (v *visit) startRecovery() error {
	_, err := v.session.Replay(v.r.Context(), v.appRef(), v.endpointRef(), store.Recover, time.Time{}, time.Time{})
	return err
}

func (v *visit) retryNow() error {
	_, err := v.session.Replay(v.r.Context(), v.appRef(), v.endpointRef(), store.RetryNow, time.Time{}, time.Time{})
	return v.backToEndpoint("retrying", err)
}

func (v *visit) rotate() error {
	var grace *time.Duration
	if v.field("at_once") != "" {
		grace = new(time.Duration)
	}
	return v.backToEndpoint("rotated&secret=shown", v.session.RotateSecret(v.r.Context(), v.appRef(), v.endpointRef(), nil, grace))
}

func (v *visit) sendTest() error {
	_, err := v.session.SendExample(v.r.Context(), v.appRef(), v.endpointRef(), manage.Example{EventType: v.field("event_type")})
	return v.backToEndpoint("tested", err)
}

func (v *visit) resend() error { return v.actOnDelivery("resent", v.session.Resend) }
func (v *visit) skip() error   { return v.actOnDelivery("skipped", v.session.Skip) }

// actOnDelivery runs an action on one delivery, and redirects to the page that the form was on: the message's
// or the endpoint's.
func (v *visit) actOnDelivery(done string, act func(ctx context.Context, app, message, endpoint string) error) error {
	message := v.field("message")
	err := act(v.r.Context(), v.appRef(), message, v.endpointRef())
	if err == nil && v.field("from") == "message" {
		return v.redirect(appPath(v.app.ID)+"/messages/"+url.PathEscape(message), done)
	}
	return v.backToEndpoint(done, err)
}

func (v *visit) deleteEndpoint() error {
	if err := v.session.DeleteEndpoint(v.r.Context(), v.appRef(), v.endpointRef()); err != nil {
		return err
	}
	return v.redirect(appPath(v.app.ID), "deleted")
}
