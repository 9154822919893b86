package store

import (
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// On PostgreSQL each query is a round trip, for which all of a node's writes
// wait. So what a batch needs to know is read for all of its items at once.

// repeatFinder returns a findRepeat for the publications of a batch.
func (s *Store) repeatFinder(tx *database.Tx, batch []*Publication) (func(*Publication) (bool, error), error) {
	ctx := tx.Context()
	askStore := func(p *Publication) (bool, error) { return s.findRepeat(ctx, p) }
	var hashes [][]byte
	for _, p := range batch {
		if p.IdempotencyKey.Hash != nil {
			hashes = append(hashes, p.IdempotencyKey.Hash)
		}
	}
	if !s.db.Shared() || len(hashes) == 0 {
		return askStore, nil
	}
	type keyed struct {
		message        outbound.ID
		request, until int64
	}
	stored := map[string]keyed{}
	// The join keeps to the index even under a plan that was made while the table was small.
	err := tx.Query(`SELECT hash, m.* FROM unnest(?::bytea[]) hash,
		LATERAL (SELECT id, once_request, once_until FROM messages WHERE once_key = hash LIMIT 1) m`, func(r database.Row) error {
		var hash []byte
		var k keyed
		err := r.Scan(&hash, &k.message, &k.request, &k.until)
		stored[string(hash)] = k
		return err
	}, hashes)
	return func(p *Publication) (bool, error) {
		k, found := stored[string(p.IdempotencyKey.Hash)]
		if found && (k.request != p.IdempotencyKey.Request || k.until <= s.now()) {
			return askStore(p) // which refuses it, or frees the key
		}
		p.Message.ID = k.message
		return found, nil
	}, err
}

// loadRecipients brings the applications of a batch up to date in the cache that
// Store.recipient reads, with two queries at most.
func (s *Store) loadRecipients(tx *database.Tx, batch []*Publication) error {
	if !s.db.Shared() {
		return nil
	}
	state, err := stateOfRoutes(tx, func() (int64, error) { return sumRouteChanges(tx) })
	if err != nil || state.changes == uncommitted {
		return err
	}
	stale := map[string]*recipient{}
	for _, p := range batch {
		if known, _ := s.recipients.Get(p.To); known == nil || known.changes != state.changes {
			stale[p.To] = known
		}
	}
	if len(stale) < 2 {
		return nil
	}
	current, err := s.readRecipients(tx, stale, state.changes)
	if err != nil {
		return err
	}
	for ref, to := range current {
		s.recipients.Add(strings.Clone(ref), to)
	}
	return nil
}

// readRecipients reads several applications with their endpoints. known has, for each id or uid, the cached
// recipient or nil. Those that do not exist are left out of the result.
func (s *Store) readRecipients(tx *database.Tx, known map[string]*recipient, changes int64) (map[string]*recipient, error) {
	var ids []outbound.ID
	var uids []string
	for ref := range known {
		if outbound.ValidName(ref) {
			ids, uids = append(ids, outbound.ApplicationIDs.Parse(ref)), append(uids, ref)
		}
	}
	byID, byUID := map[outbound.ID]*recipient{}, map[string]*recipient{}
	err := tx.Query(`SELECT id, coalesce(uid, ''), routes FROM applications WHERE `+s.db.In("id")+` OR uid = ANY(?::text[])`, func(r database.Row) error {
		to := &recipient{changes: changes}
		err := r.Scan(&to.id, &to.uid, &to.version)
		byID[to.id], byUID[to.uid] = to, to
		return err
	}, database.List(s.db, ids), uids)
	if err != nil {
		return nil, err
	}
	current := map[string]*recipient{}
	var changed []outbound.ID
	for i, ref := range uids {
		to := byID[ids[i]]
		if to == nil {
			to = byUID[ref]
		}
		if to == nil {
			continue
		}
		current[ref] = to
		if was := known[ref]; was != nil && was.id == to.id && was.version == to.version {
			to.endpoints = was.endpoints
		} else {
			changed = append(changed, to.id)
		}
	}
	if len(changed) == 0 {
		return current, nil
	}
	endpoints, err := database.All(tx, s.scanEndpoint, selectEndpoints+`WHERE `+s.db.In("application")+` ORDER BY id`, database.List(s.db, changed))
	for _, id := range changed {
		byID[id].endpoints = nil // it may be in the batch under both of its names
	}
	for _, e := range endpoints {
		byID[e.Application].endpoints = append(byID[e.Application].endpoints, e)
	}
	return current, err
}
