package upgrade

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// The states of a delivery in schema 1, in the order in which they are moved,
// with the column of delivery_counts that has each one's total.
var states = []struct {
	old    int
	column string
	new    inbound.State
}{{1, "pending", inbound.Pending}, {4, "held", inbound.Pending}, {2, "abandoned", inbound.Abandoned}, {0, "delivered", inbound.Made}}

// An oldMessage is a queued webhook as schema 1 has it, with its one delivery.
type oldMessage struct {
	id                timeid.ID
	key               []byte
	target, keptUntil int64
	head, body        []byte
	erased            bool

	tries, resends int
	due, settled   int64
}

// moveSome moves one batch, and returns its size.
func (u *Upgrade) moveSome(tx *database.Tx) (int, error) {
	for _, state := range states {
		for _, q := range u.queues {
			ids, err := u.nextBatch(tx, q, state.old)
			if err != nil {
				return 0, err
			}
			if len(ids) > 0 {
				// Nodes of schema 1 use the shards from 0 up, so none of them waits for this row.
				tx.Exec(`INSERT INTO delivery_counts VALUES (?, -1, 0, 0, 0, 0) ON CONFLICT DO NOTHING`, q.Endpoint)
				tx.Exec(`UPDATE delivery_counts SET `+state.column+` = `+state.column+` - ? WHERE endpoint = ? AND shard = -1`, len(ids), q.Endpoint)
				return len(ids), u.move(tx, q, ids, state.new)
			}
		}
	}
	return 0, nil
}

func (u *Upgrade) nextBatch(tx *database.Tx, q queue, state int) (ids []timeid.ID, err error) {
	bytes := 0
	err = tx.Query(`SELECT message, coalesce((SELECT length(payload) FROM messages WHERE id = message), 0) FROM deliveries
		WHERE state = ? AND endpoint = ? ORDER BY message LIMIT ?`+u.db.ForUpdate(), func(r database.Row) error {
		var id timeid.ID
		var size int
		err := r.Scan(&id, &size)
		if bytes += size; len(ids) == 0 || bytes <= database.BatchBytes {
			ids = append(ids, id)
		}
		return err
	}, state, q.Endpoint, u.batchSize)
	return ids, err
}

func (u *Upgrade) move(tx *database.Tx, q queue, ids []timeid.ID, state inbound.State) error {
	forgotten, err := forgottenIDs(tx)
	if err != nil {
		return err
	}
	list := database.List(u.db, ids)
	messages, err := database.All(tx, func(r database.Row) (m oldMessage, err error) {
		err = r.Scan(&m.id, &m.key, &m.target, &m.keptUntil, &m.head, &m.body, &m.erased, &m.tries, &m.resends, &m.due, &m.settled)
		return m, err
	}, `SELECT id, once_key, coalesce(once_request, 0), coalesce(once_until, 0), envelope, payload, payload IS NULL,
			tries, resends, coalesce(wake, 0), coalesce(settled, 0)
		FROM messages JOIN deliveries ON message = id WHERE `+u.db.In("id")+` ORDER BY id`, list)
	for _, m := range messages {
		err = cmp.Or(err, u.insert(tx, q, m, state, forgotten))
	}
	tx.Exec(`INSERT INTO queue_attempts (receipt, id, destination, manual, status, cause, duration, response)
		SELECT message, id, ?, manual, status, cause, duration, response FROM attempts WHERE `+u.db.In("message"), q.Destination, list)
	tx.Exec(`DELETE FROM attempts WHERE `+u.db.In("message"), list)
	tx.Exec(`DELETE FROM deliveries WHERE `+u.db.In("message"), list)
	tx.Exec(`DELETE FROM messages WHERE `+u.db.In("id"), list)
	if slices.ContainsFunc(messages, func(m oldMessage) bool { return m.due != 0 }) || state == inbound.Pending {
		tx.AfterCommit(func() { u.Moved(q.Destination) })
	}
	return err
}

// insert stores a message as a receipt, which keeps its id and so its time.
func (u *Upgrade) insert(tx *database.Tx, q queue, m oldMessage, state inbound.State, forgotten []int64) error {
	e := &store.Entry{RetainedBy: q.Destination,
		Receipt:    inbound.Receipt{ID: m.id, Source: q.Source, Outcome: inbound.Queued, Size: int64(len(m.body)), Status: http.StatusAccepted},
		Completion: dedupe.Completion{Target: m.target, Expires: time.UnixMilli(m.keptUntil)},
	}
	d := inbound.Delivery{Receipt: m.id, Destination: q.Destination, State: state, Tries: m.tries, Retry: m.tries > 0, Due: time.UnixMilli(m.due)}
	if m.tries > 0 {
		d.LastFailure = u.db.Now()
	}
	if m.resends > 0 {
		d = d.SentAgain(d.Due, false)
	}
	if m.erased && d.State.Unsent() {
		d.State = inbound.Discarded
	}
	if !d.State.Unsent() {
		e.Settled = time.UnixMilli(cmp.Or(m.settled, u.db.Now().UnixMilli()))
	}
	if !m.erased {
		if err := u.insertRequest(tx, m, e); err != nil {
			return fmt.Errorf("receipt %s: %w", inbound.ReceiptIDs.Format(m.id), err)
		}
	}
	store.InsertDelivery(tx, d)
	if slices.Contains(forgotten, e.Key.IDHash()) {
		e.Key = dedupe.Key{}
	}
	if e.Key != (dedupe.Key{}) && u.db.Shared() {
		// The id is there already, unless its node died between the two commits that it took.
		tx.Exec(`INSERT INTO inbound_ids AS kept (key, target, expires) VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE
			SET owner = 0, target = excluded.target, expires = excluded.expires WHERE kept.owner <> 0`, e.Key[:], e.Target, m.keptUntil)
	}
	return u.store.Insert(tx, e)
}

// insertRequest stores a message's request. One whose head cannot be decrypted is
// kept as it is: its attempts will say so, and the other webhooks go on.
func (u *Upgrade) insertRequest(tx *database.Tx, m oldMessage, e *store.Entry) error {
	head, err := u.db.Unseal(m.head)
	switch {
	case errors.Is(err, database.ErrUnavailable):
		return err
	case err != nil:
		store.InsertSealedRequest(tx, m.id, inbound.Request{Head: append([]byte{}, m.head...), Body: m.body})
		return nil
	}
	return u.store.InsertRequest(tx, m.id, u.restore(head, m, e))
}

// restore returns a message's request, and fills in what that tells of its receipt.
func (u *Upgrade) restore(head []byte, m oldMessage, e *store.Entry) *inbound.Request {
	request := &inbound.Request{Head: head, Body: m.body}
	r, err := request.HTTP()
	if err != nil {
		return request // its attempts will say so, and the other webhooks go on
	}
	// Schema 1 has the connection's address at the end of X-Forwarded-For, where a proxy will now add it.
	hops := strings.Split(r.Header.Get("X-Forwarded-For"), ", ")
	if last, err := netip.ParseAddr(hops[len(hops)-1]); err == nil {
		request.RemoteAddr, request.ClientIP = netip.AddrPortFrom(last, 0).String(), last.String()
		if r.Header.Del("X-Forwarded-For"); len(hops) > 1 {
			r.Header.Set("X-Forwarded-For", strings.Join(hops[:len(hops)-1], ", "))
		}
		request.Head = inbound.HeadOf(r)
	} else {
		request.RemoteAddr = "@" // a unix socket's peer
	}

	scheme := verifier.DetectScheme(r.Header)
	e.Path, e.WebhookID, e.EventType = r.URL.EscapedPath(), verifier.SentID(scheme, r.Header, m.body), verifier.SentEventType(scheme, r.Header, m.body)
	if m.key != nil && m.keptUntil > u.db.Now().UnixMilli() {
		e.Key = keyOf(e.Source, e.WebhookID, m)
	}
	return request
}

// keyOf returns the key under which an id is remembered, given the one that its
// message has, or the zero key if that is not of this id.
func keyOf(source, id string, m oldMessage) dedupe.Key {
	var text []byte
	for _, part := range []string{queueApplication, source, id} {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	scoped, digest := sha256.Sum256(text), sha256.Sum256(m.body)
	switch old := dedupe.Key(scoped[:16]); dedupe.Key(m.key) {
	case old:
		return dedupe.KeyOf(source, id)
	case old.ForBody(digest[:]):
		return dedupe.KeyOf(source, id).ForBody(digest[:])
	}
	return dedupe.Key{}
}
