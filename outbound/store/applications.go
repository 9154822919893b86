package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const selectApplications = `SELECT id, coalesce(uid, ''), name, metadata, updated FROM applications `

func scanApplication(r database.Row) (*outbound.Application, error) {
	var a outbound.Application
	var metadata string
	var updated int64
	if err := r.Scan(&a.ID, &a.UID, &a.Name, &metadata, &updated); err != nil {
		return nil, err
	}
	a.Updated = time.UnixMilli(updated).UTC()
	return &a, json.Unmarshal([]byte(metadata), &a.Metadata)
}

// Application finds an application by its public id or its uid.
func (s *Store) Application(ctx context.Context, ref string) (*outbound.Application, error) {
	return scanApplication(byRef(s.db.Read(ctx), outbound.ApplicationIDs, ref, selectApplications+`WHERE`))
}

// CreateApplication stores a new application, and sets its id and time.
func (s *Store) CreateApplication(ctx context.Context, a *outbound.Application) error {
	return s.db.Write(ctx, func(tx *database.Tx) error { return insertApplication(tx, a, "") })
}

// EnsureApplication returns the application with a's uid, which is a itself
// if there was none. Unlike a refused CreateApplication, it does not spoil a
// transaction that it joins.
func (s *Store) EnsureApplication(ctx context.Context, a *outbound.Application) (stored *outbound.Application, created bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) (err error) {
		if err := insertApplication(tx, a, ` ON CONFLICT (uid) DO NOTHING`); err != nil {
			return err
		}
		stored, err = scanApplication(tx.Get(selectApplications+`WHERE id = ? OR uid = ?`, a.ID, a.UID))
		return err
	})
	return stored, err == nil && stored.ID == a.ID, err
}

func insertApplication(tx *database.Tx, a *outbound.Application, onConflict string) error {
	metadata, err := json.Marshal(a.Metadata)
	if err != nil {
		return err
	}
	a.ID = timeid.New()
	a.Updated = a.ID.Time()
	tx.Exec(`INSERT INTO applications (id, uid, name, metadata, updated, routes) VALUES (?, ?, ?, ?, ?, 0)`+onConflict,
		a.ID, database.NullIfEmpty(a.UID), a.Name, string(metadata), a.Updated.UnixMilli())
	routesChanged(tx)
	return nil
}

// UpdateApplication stores what change makes of an application. change may be
// called more than once, each time on a fresh copy.
func (s *Store) UpdateApplication(ctx context.Context, id outbound.ID, change func(*outbound.Application) error) (a *outbound.Application, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) (err error) {
		if a, err = scanApplication(tx.Get(selectApplications+`WHERE id = ?`+s.db.ForUpdate(), id)); err != nil {
			return err
		}
		if err := change(a); err != nil {
			return err
		}
		metadata, err := json.Marshal(a.Metadata)
		if err != nil {
			return err
		}
		a.Updated = wallNow()
		tx.Exec(`UPDATE applications SET uid = ?, name = ?, metadata = ?, updated = ? WHERE id = ?`,
			database.NullIfEmpty(a.UID), a.Name, string(metadata), a.Updated.UnixMilli(), id)
		routesChanged(tx)
		return nil
	})
	return a, err
}

// DeleteApplication removes an application with its endpoints and tokens. A
// task then removes its messages.
func (s *Store) DeleteApplication(ctx context.Context, id outbound.ID) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if err := s.lockApplication(tx, id); err != nil {
			return err
		}
		endpoints, err := database.All(tx, database.Column[outbound.ID], `SELECT id FROM endpoints WHERE application = ?`, id)
		if err != nil {
			return err
		}
		for _, endpoint := range endpoints {
			s.deleteEndpoint(tx, id, endpoint)
		}
		tx.Exec(`DELETE FROM applications WHERE id = ?`, id)
		tx.Exec(`DELETE FROM tokens WHERE application = ?`, id)
		routesChanged(tx)
		s.addTask(tx, Task{Kind: purge, Subject: id, until: timeid.Max})
		return nil
	})
}

// lockApplication makes nodes take turns at changing an application's
// endpoints. It comes before any lock on one of those.
func (s *Store) lockApplication(tx *database.Tx, id outbound.ID) error {
	return tx.Get(`SELECT id FROM applications WHERE id = ?`+s.db.ForUpdate(), id).Scan(&id)
}

// wallNow returns the wall clock's time, to the millisecond as it is stored. It is for timestamps that
// people read.
func wallNow() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
