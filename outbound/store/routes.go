package store

import (
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// cachedRecipients is how many applications are kept in memory with their endpoints.
const cachedRecipients = 1 << 14

// A recipient is an application and its endpoints. It is never changed.
type recipient struct {
	id        outbound.ID
	uid       string
	endpoints []*outbound.Endpoint
	// version is the application's column routes, which gets a new value with each change to its endpoints.
	// changes is the sum of route_changes, which grows with each change to any application or endpoint. While
	// that sum is the same, the whole recipient is current.
	version outbound.ID
	changes int64
}

var routeChanges = database.NewCounter("route_changes", nil, "changes")

func sumRouteChanges(q database.Querier) (int64, error) {
	return database.Column[int64](q.Get(`SELECT CAST(coalesce(sum(changes), 0) AS BIGINT) FROM route_changes`))
}

// A routeState is the sum of route_changes, as one transaction read it.
type routeState struct {
	changes int64
	asOf    time.Time
}

// uncommitted stands for the sum once the transaction has made a change itself.
const uncommitted = -1

func stateOfRoutes(tx *database.Tx, load func() (int64, error)) (routeState, error) {
	return database.Memo(tx, "route changes", func() (state routeState, err error) {
		state.asOf = time.Now()
		state.changes, err = load()
		return state, err
	})
}

// routesChanged invalidates every node's cached recipients. It must follow each write to an application or
// an endpoint.
func routesChanged(tx *database.Tx) {
	tx.Add(routeChanges, 0, 0, 0, 1)
	tx.ForgetMemos()
	_, _ = stateOfRoutes(tx, func() (int64, error) { return uncommitted, nil })
}

// recipient returns an application with its endpoints, and the time at which it was known to be current.
// While no application or endpoint changes, that takes one query for a whole transaction.
func (s *Store) recipient(tx *database.Tx, ref string) (*recipient, time.Time, error) {
	state, err := stateOfRoutes(tx, func() (int64, error) { return sumRouteChanges(tx) })
	known, _ := s.recipients.Get(ref)
	if err != nil || known != nil && known.changes == state.changes && state.changes != uncommitted {
		return known, state.asOf, err
	}
	d := &recipient{changes: state.changes}
	err = byRef(tx, outbound.ApplicationIDs, ref, `SELECT id, coalesce(uid, ''), routes FROM applications WHERE`).Scan(&d.id, &d.uid, &d.version)
	if err == nil && known != nil && known.id == d.id && known.version == d.version {
		d.endpoints = known.endpoints
	} else if err == nil {
		d.endpoints, err = s.Endpoints(tx.Context(), d.id)
	}
	if err == nil {
		s.recipients.Add(strings.Clone(ref), d)
	}
	return d, state.asOf, err
}
