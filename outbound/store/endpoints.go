package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const selectEndpoints = `SELECT id, application, coalesce(uid, ''), kind, url, disabled, options, secrets, epoch, revision, updated
	FROM endpoints `

func (s *Store) scanEndpoint(r database.Row) (*outbound.Endpoint, error) {
	var e outbound.Endpoint
	var options string
	var sealed []byte
	var updated int64
	if err := r.Scan(&e.ID, &e.Application, &e.UID, &e.Kind, &e.URL, &e.Disabled, &options, &sealed, &e.Epoch, &e.Revision, &updated); err != nil {
		return nil, err
	}
	e.Updated = time.UnixMilli(updated).UTC()
	secrets, err := s.db.Unseal(sealed)
	if err != nil {
		return nil, fmt.Errorf("endpoint %s: %w", outbound.EndpointIDs.Format(e.ID), err)
	}
	if err := json.Unmarshal(secrets, &e.Secrets); err != nil {
		return nil, err
	}
	return &e, json.Unmarshal([]byte(options), &e.Options)
}

// Endpoint finds one of an application's endpoints by its public id or its uid.
func (s *Store) Endpoint(ctx context.Context, application outbound.ID, ref string) (*outbound.Endpoint, error) {
	return s.scanEndpoint(byRef(s.db.Read(ctx), outbound.EndpointIDs, ref, selectEndpoints+`WHERE application = ? AND`, application))
}

// EndpointByID finds an endpoint of any application.
func (s *Store) EndpointByID(ctx context.Context, id outbound.ID) (*outbound.Endpoint, error) {
	return s.scanEndpoint(s.db.Read(ctx).Get(selectEndpoints+`WHERE id = ?`, id))
}

// Endpoints returns all of an application's endpoints, oldest first.
func (s *Store) Endpoints(ctx context.Context, application outbound.ID) ([]*outbound.Endpoint, error) {
	return database.All(s.db.Read(ctx), s.scanEndpoint, selectEndpoints+`WHERE application = ? ORDER BY id`, application)
}

// CreateEndpoint stores a new endpoint, and sets its id and time. It returns
// ErrTooMany if the application has limit of them already.
func (s *Store) CreateEndpoint(ctx context.Context, e *outbound.Endpoint, limit int) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if err := s.lockApplication(tx, e.Application); err != nil {
			return err
		}
		var existing int
		if err := tx.Get(`SELECT count(*) FROM endpoints WHERE application = ?`, e.Application).Scan(&existing); err != nil {
			return err
		}
		if existing >= limit {
			return ErrTooMany
		}
		e.ID = timeid.New()
		e.Updated = e.ID.Time()
		return s.writeEndpoint(tx, e, `INSERT INTO endpoints
			(uid, kind, url, disabled, options, secrets, epoch, revision, updated, application, id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	})
}

// UpdateEndpoint stores what change makes of an endpoint. change may be called
// more than once, each time on a fresh copy.
//
// Disabling holds one batch of what is waiting, and the dispatcher holds the
// rest. Enabling sends none of that, and starts the count of failures again. It
// first holds what the dispatcher has not reached, in a transaction for each
// batch, so a change that enables should not join another transaction.
//
// An ordered endpoint that is enabled keeps nothing held. One batch is released
// here, so that the dispatcher finds work also after a crash, and it releases the rest.
func (s *Store) UpdateEndpoint(ctx context.Context, id outbound.ID, change func(*outbound.Endpoint) error) (e *outbound.Endpoint, err error) {
	for e == nil && err == nil {
		err = s.db.Write(ctx, func(tx *database.Tx) (err error) {
			e, err = s.tryUpdateEndpoint(tx, id, change)
			return err
		})
	}
	return e, err
}

// tryUpdateEndpoint returns no endpoint and no error if the change has to wait
// for more of the backlog to be held.
func (s *Store) tryUpdateEndpoint(tx *database.Tx, id outbound.ID, change func(*outbound.Endpoint) error) (*outbound.Endpoint, error) {
	e, err := s.lockEndpoint(tx, id)
	if err != nil {
		return nil, err
	}
	before := *e
	if err := change(e); err != nil {
		return nil, err
	}
	enabling := before.Disabled != outbound.Enabled && e.Disabled == outbound.Enabled
	if enabling {
		if more, err := s.holdSome(tx, id); more || err != nil {
			return nil, err
		}
	}
	if enabling || e.URL != before.URL {
		e.Epoch++
		tx.Exec(`UPDATE outages SET failures = 0, observed = 0, warned = ? WHERE endpoint = ?`, false, id)
	}
	e.Revision++
	e.Updated = wallNow()
	err = s.writeEndpoint(tx, e, `UPDATE endpoints SET uid = ?, kind = ?, url = ?, disabled = ?, options = ?, secrets = ?,
		epoch = ?, revision = ?, updated = ? WHERE application = ? AND id = ?`)
	if err == nil && e.Disabled != outbound.Enabled {
		_, err = s.holdSome(tx, id)
	} else if err == nil && e.Ordered {
		err = s.releaseHeld(tx, id)
	}
	return e, err
}

func (s *Store) lockEndpoint(tx *database.Tx, id outbound.ID) (*outbound.Endpoint, error) {
	var application outbound.ID
	if err := tx.Get(`SELECT application FROM endpoints WHERE id = ?`, id).Scan(&application); err != nil {
		return nil, err
	}
	if err := s.lockApplication(tx, application); err != nil {
		return nil, err
	}
	return s.scanEndpoint(tx.Get(selectEndpoints+`WHERE id = ?`+s.db.ForUpdate(), id))
}

func (s *Store) writeEndpoint(tx *database.Tx, e *outbound.Endpoint, statement string) error {
	options, err := json.Marshal(e.Options)
	if err != nil {
		return err
	}
	secrets, err := json.Marshal(e.Secrets)
	if err == nil {
		secrets, err = s.db.Seal(secrets)
	}
	if err != nil {
		return err
	}
	tx.Exec(statement, database.NullIfEmpty(e.UID), string(e.Kind), e.URL, string(e.Disabled), string(options), secrets,
		e.Epoch, e.Revision, e.Updated.UnixMilli(), e.Application, e.ID)
	s.endpointChanged(tx, e.Application, e.ID)
	return nil
}

// DeleteEndpoint removes an endpoint. What was waiting for it is not sent, and
// its history stays until retention ends.
func (s *Store) DeleteEndpoint(ctx context.Context, id outbound.ID) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		e, err := s.lockEndpoint(tx, id)
		if err != nil {
			return err
		}
		s.deleteEndpoint(tx, e.Application, id)
		_, err = s.holdSome(tx, id)
		return err
	})
}

func (s *Store) deleteEndpoint(tx *database.Tx, application, id outbound.ID) {
	tx.Exec(`DELETE FROM endpoints WHERE id = ?`, id)
	tx.Exec(`DELETE FROM outages WHERE endpoint = ?`, id)
	tx.AfterCommit(func() { s.orderCursors.Delete(id) })
	s.endpointChanged(tx, application, id)
}

func (s *Store) endpointChanged(tx *database.Tx, application, id outbound.ID) {
	tx.Exec(`UPDATE applications SET routes = ? WHERE id = ?`, timeid.New(), application)
	routesChanged(tx)
	tx.AfterCommit(func() { s.watcher.Changed(application, id) })
}
