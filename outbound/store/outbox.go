package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// outboxDeliveries bounds one transaction, however many endpoints the applications have.
const outboxDeliveries = 2048

// ErrOutboxChanged is for rows that were read before another publish from the
// same outbox, and so may be messages already.
var ErrOutboxChanged = errors.New("the outbox has been published from meanwhile")

// An OutboxState is what the store remembers of one outbox.
type OutboxState struct {
	ID       outbound.ID
	Revision int64
	// Published has the UUIDs of the rows that are messages, and were not yet seen to be gone.
	Published []string
}

// An OutboxRow is a row on its way into the store.
type OutboxRow struct {
	UUID string
	Publication
	// PublishOutbox sets Published, or Refusal to ErrNotFound or ErrReserved. It
	// sets neither for a row that it leaves for the next call.
	Published bool
	Refusal   error
}

// CreateOutbox returns the id of a new outbox. Its table may be one that was known before and has lost its
// id. So it starts with the Published rows of all other outboxes, and none of those is published twice.
func (s *Store) CreateOutbox(ctx context.Context) (id outbound.ID, err error) {
	err = s.db.WriteNew(ctx, func(tx *database.Tx) error {
		lists, err := database.All(tx, database.Column[string], `SELECT published FROM outboxes`)
		if err != nil {
			return err
		}
		published := splitUUIDs(strings.Join(lists, ","))
		slices.Sort(published)
		id = timeid.New()
		tx.Exec(`INSERT INTO outboxes (id, revision, published) VALUES (?, 0, ?)`, int64(id), strings.Join(slices.Compact(published), ","))
		return nil
	})
	return id, err
}

func splitUUIDs(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// Outbox returns ErrNotFound for an id that another store has made.
func (s *Store) Outbox(ctx context.Context, id outbound.ID) (OutboxState, error) {
	state := OutboxState{ID: id}
	var published string
	err := s.db.Read(ctx).Get(`SELECT revision, published FROM outboxes WHERE id = ?`, id).Scan(&state.Revision, &published)
	state.Published = splitUUIDs(published)
	return state, err
}

// PublishOutbox stores a message for each row that it does not refuse, in their
// order, until they have outboxDeliveries between them. In the same transaction it
// remembers those rows in place of was.Published.
//
// The caller has read was, then seen that the rows of was.Published are gone, and
// then read rows. If the state has changed since, it gets ErrOutboxChanged.
func (s *Store) PublishOutbox(ctx context.Context, was OutboxState, rows []*OutboxRow) error {
	batch := make([]*Publication, len(rows))
	for i, row := range rows {
		batch[i] = &row.Publication
	}
	return s.db.WriteNew(database.WithSize(ctx, s.writeSize(batch)), func(tx *database.Tx) error {
		revision, err := database.Column[int64](tx.Get(`SELECT revision FROM outboxes WHERE id = ?`+s.db.ForUpdate(), was.ID))
		if err == nil && revision != was.Revision {
			err = ErrOutboxChanged
		}
		if err == nil && len(rows) > 0 {
			err = tx.Admit(payloadBytes(batch))
		}
		if err == nil {
			err = s.loadRecipients(tx, batch)
		}
		if err != nil {
			return err
		}
		published, err := s.publishRows(tx, rows)
		tx.Exec(`UPDATE outboxes SET revision = revision + 1, published = ? WHERE id = ?`, strings.Join(published, ","), int64(was.ID))
		return err
	})
}

func (s *Store) publishRows(tx *database.Tx, rows []*OutboxRow) (published []string, err error) {
	for _, row := range rows {
		row.Published, row.Refusal = false, nil
	}
	refused := map[string]error{} // by application, as each lookup of an unknown one is a query
	deliveries := 0
	for _, row := range rows {
		if deliveries >= outboxDeliveries {
			break
		}
		if row.Refusal = refused[row.To]; row.Refusal != nil {
			continue
		}
		to, _, err := s.recipient(tx, row.To)
		if err == nil {
			err = s.publish(tx, &row.Publication)
		}
		switch {
		case err == nil:
			row.Published, published, deliveries = true, append(published, row.UUID), deliveries+len(to.endpoints)
		case errors.Is(err, ErrNotFound), errors.Is(err, ErrReserved):
			row.Refusal, refused[row.To] = err, err
		default:
			return nil, err
		}
	}
	return published, nil
}
