package store

import (
	"context"
	"errors"
	"math"
	"reflect"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// Declare brings the store in line with a config. Its endpoints are made or
// updated, and keep their state; those that it no longer has are disabled. It
// writes only what differs. In a cluster it changes nothing while another node
// runs a newer config, and Heartbeat has to follow it.
func (s *Store) Declare(ctx context.Context, settings *outbound.Settings) error {
	if settings.NotifyOnly {
		return s.declareNotify(ctx, settings)
	}
	if s.db.Shared() {
		return s.declareInCluster(ctx, settings)
	}
	if _, err := s.declareEndpoints(ctx, settings.Endpoints, time.Time{}); err != nil {
		return err
	}
	return s.declareRetention(ctx, settings.Retention)
}

// declareNotify stores only the notify endpoint, and leaves alone the endpoints that other configs have
// declared.
func (s *Store) declareNotify(ctx context.Context, settings *outbound.Settings) error {
	for _, d := range settings.Endpoints {
		if _, err := s.ensureEndpoint(ctx, d.Application, d.UID, func(e *outbound.Endpoint) { declare(e, d) }); err != nil {
			return err
		}
	}
	return s.Withdraw(ctx)
}

// declareEndpoints stores a config's endpoints, and disables the declared ones that it lacks. It returns
// those that have held deliveries to resume. since is when the config came to the cluster, and zero outside
// one.
func (s *Store) declareEndpoints(ctx context.Context, declarations []outbound.Declaration, since time.Time) (returned []*outbound.Endpoint, err error) {
	kept := map[outbound.ID]bool{}
	for _, d := range declarations {
		e, err := s.ensureEndpoint(ctx, d.Application, d.UID, func(e *outbound.Endpoint) {
			// What was held before this config came was held on purpose.
			if e.Disabled == outbound.DisabledRemoved && since.After(e.ResumeAfter) {
				e.ResumeAfter = since
			}
			declare(e, d)
		})
		if err != nil {
			return nil, err
		}
		if kept[e.ID] = true; !e.ResumeAfter.IsZero() {
			returned = append(returned, e)
		}
	}

	declared, err := database.All(s.db.Read(ctx), database.Column[outbound.ID],
		`SELECT id FROM endpoints WHERE kind IN ('declared', 'notify') AND disabled = ''`)
	if err != nil {
		return nil, err
	}
	for _, id := range declared {
		if kept[id] {
			continue
		}
		if _, err := s.UpdateEndpoint(ctx, id, s.markRemoved); err != nil {
			return nil, err
		}
	}
	return returned, nil
}

func (s *Store) markRemoved(e *outbound.Endpoint) error {
	if e.Disabled != outbound.Enabled {
		return nil // disabled meanwhile, for a reason that outlasts the config
	}
	e.Disabled = outbound.DisabledRemoved
	if s.db.Shared() && e.ResumeAfter.IsZero() {
		e.ResumeAfter = s.db.Now().Add(-clockSlack)
	}
	return nil
}

func (s *Store) declareRetention(ctx context.Context, retention time.Duration) error {
	if stored, err := database.Retention(s.db.Read(ctx)); err != nil || stored == retention {
		return err
	}
	return s.db.Write(ctx, func(tx *database.Tx) error {
		database.PutRetention(tx, retention)
		return nil
	})
}

func declare(e *outbound.Endpoint, d outbound.Declaration) {
	e.Kind, e.EventTypes, e.Ordered, e.Secrets.Basic = d.Kind, d.EventTypes, d.Ordered, nil
	e.Timeout, e.Secrets.TLS, e.Secrets.OAuth = d.Timeout, d.TLS, d.OAuth
	e.Channels = nil // a filter from the API could no longer be removed there
	e.SetURL(d.URL)
	if e.Disabled == outbound.DisabledRemoved {
		e.Disabled = outbound.Enabled
	}
	if len(d.Secrets) > 0 {
		e.Secrets.Keys = nil
	} else if len(e.Secrets.Keys) == 0 {
		e.Secrets.Keys = []outbound.Key{{Secret: verifier.NewSecret()}}
	}
	for _, secret := range d.Secrets {
		e.Secrets.Keys = append(e.Secrets.Keys, outbound.Key{Secret: secret})
	}
}

// ensureEndpoint creates an endpoint and its application if they are missing, and applies shape to the
// endpoint. It writes only if that changes something. shape may replace fields, but must not modify the
// slices or maps in them.
func (s *Store) ensureEndpoint(ctx context.Context, application, uid string, shape func(*outbound.Endpoint)) (*outbound.Endpoint, error) {
	app, err := s.Application(ctx, application)
	if errors.Is(err, ErrNotFound) {
		app, _, err = s.EnsureApplication(ctx, &outbound.Application{UID: application, Name: application})
	}
	if err != nil {
		return nil, err
	}
	e, err := s.Endpoint(ctx, app.ID, uid)
	if errors.Is(err, ErrNotFound) {
		e = &outbound.Endpoint{Application: app.ID, UID: uid}
		shape(e)
		if err = s.CreateEndpoint(ctx, e, math.MaxInt); !errors.Is(err, ErrExists) {
			return e, err
		}
		e, err = s.Endpoint(ctx, app.ID, uid) // another node was quicker
	}
	if err != nil {
		return nil, err
	}
	return s.reshape(ctx, e, shape)
}

func (s *Store) reshape(ctx context.Context, e *outbound.Endpoint, shape func(*outbound.Endpoint)) (*outbound.Endpoint, error) {
	shaped := *e
	if shape(&shaped); reflect.DeepEqual(&shaped, e) {
		return e, nil
	}
	return s.UpdateEndpoint(ctx, e.ID, func(e *outbound.Endpoint) error {
		shape(e)
		return nil
	})
}
