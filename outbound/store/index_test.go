package store

import (
	"cmp"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

type indexedMessage struct {
	application outbound.ID
	key         string
}

// indexModel is what the table of messages should hold.
type indexModel map[outbound.ID]indexedMessage

func (m indexModel) ids(keep func(outbound.ID, indexedMessage) bool) []outbound.ID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(id outbound.ID) bool { return !keep(id, m[id]) })
}

func (m indexModel) holders(key string) []outbound.ID {
	return m.ids(func(_ outbound.ID, stored indexedMessage) bool { return stored.key == key })
}

// paddedKey gives a key the length of a real one.
func paddedKey(key string) []byte { return []byte(key + strings.Repeat("\x00", 16))[:16] }

func (f *fixture) insertAt(tx *database.Tx, id outbound.ID, m indexedMessage) error {
	p := &Publication{
		Message:        outbound.Message{ID: id, Application: m.application, EventType: "a", Content: outbound.Content{Payload: []byte{}}},
		IdempotencyKey: IdempotencyKey{Hash: paddedKey(m.key)},
	}
	err := cmp.Or(f.insertMessage(tx, p, nil, 1), tx.Flush())
	if p.taken {
		return database.ErrConflict
	}
	return err
}

// keyCondition is the condition on messages that withKey uses.
func (f *fixture) keyCondition(key string) (string, []any) {
	ids, args, err := f.byKey.Find(paddedKey(key), database.AllIDs)
	if f.ok(err); ids == "" {
		return `id = ?`, []any{0}
	}
	return `id IN (` + ids + `)`, args
}

func (f *fixture) wantMessages(want []outbound.ID, condition string, args []any) {
	f.t.Helper()
	got, err := database.All(f.db.Read(f.t.Context()), database.Column[outbound.ID], `SELECT id FROM messages WHERE `+condition, args...)
	if f.ok(err); !slices.Equal(got, want) {
		f.t.Fatalf("%v found %v, want %v", args, got, want)
	}
}

// indexEvery is the time between two batches of a deferred index.
const indexEvery = 250 * time.Millisecond

func TestMessagesAreFoundThroughRestartsRollbacksAndClockJumps(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		random, model, now := rand.New(rand.NewPCG(3, 4)), indexModel{}, time.Now()
		undo := errors.New("undo")
		for step := range outbound.ID(800) {
			now = now.Add(time.Duration(random.Int64N(int64(indexEvery / 4))))
			id := timeid.FirstAt(now) + step
			m := indexedMessage{1 + outbound.ID(random.IntN(3)), string([]byte{byte(8 * random.IntN(20))})}
			holders := model.holders(m.key)
			switch move := random.IntN(40); {
			case move == 0:
				f.ok(f.restart())
			case move == 1:
				now = now.Add(-2 * indexEvery)
			case move < 6: // the key is freed and taken, and all that is undone
				f.is(f.db.Write(t.Context(), func(tx *database.Tx) error {
					tx.Exec(`UPDATE messages SET once_key = NULL WHERE once_key = ?`, paddedKey(m.key))
					return errors.Join(f.insertAt(tx, id, m), undo)
				}), undo)
			case move < 12 && len(holders) > 0:
				dbtest.Exec(t, f.db, `DELETE FROM messages WHERE id = ?`, holders[0])
				delete(model, holders[0])
			case move < 24 && len(holders) > 0:
				dbtest.Exec(t, f.db, `UPDATE messages SET once_key = NULL WHERE id = ?`, holders[0])
				model[holders[0]] = indexedMessage{application: model[holders[0]].application}
			case len(holders) > 0:
				f.is(f.db.Write(t.Context(), func(tx *database.Tx) error { return f.insertAt(tx, id, m) }), ErrExists)
			default:
				f.ok(f.db.Write(t.Context(), func(tx *database.Tx) error { return f.insertAt(tx, id, m) }))
				model[id] = m
			}

			withKey, args := f.keyCondition(m.key)
			f.wantMessages(model.holders(m.key), withKey, args)

			const n = 4
			at := paging.Span{Cursor: paging.Cursor{Descending: step%2 == 0}, From: timeid.FirstAt(now.Add(-5 * indexEvery)), Until: id + step%3}
			want := model.ids(func(id outbound.ID, stored indexedMessage) bool {
				return stored.application == m.application && id >= at.From && id < at.Until
			})
			if at.Descending {
				slices.Reverse(want)
			}
			first, args, err := f.firstMessages(m.application, at, n)
			f.ok(err)
			f.wantMessages(want[:min(n, len(want))], first, args)
		}
		if lately := timeid.FirstAt(now.Add(-40 * indexEvery)); !f.db.Shared() && f.rows(`deferred_indexes WHERE name LIKE 'messages%' AND indexed_up_to > ?`, lately) != 2 {
			t.Error("the indexes have fallen behind")
		}
	})
}

// SQLite chooses a plan without statistics, so the plan here is the plan at any size.
func TestFindingMessagesScansNoTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.SQLite(t, t.TempDir()+"/test.db"))
	f.ok(f.db.Write(t.Context(), func(tx *database.Tx) error { return f.insertAt(tx, timeid.New(), indexedMessage{f.app, "key"}) }))
	withKey, keyArgs := f.keyCondition("key")
	first, firstArgs, err := f.firstMessages(f.app, paging.Span{Until: timeid.Max}, 10)
	f.ok(err)
	for condition, args := range map[string][]any{withKey: keyArgs, first: firstArgs} {
		plan, err := database.All(f.db.Read(t.Context()), func(r database.Row) (step string, err error) {
			err = r.Scan(new(int), new(int), new(int), &step)
			return step, err
		}, `EXPLAIN QUERY PLAN SELECT payload FROM messages WHERE `+condition, args...)
		f.ok(err)
		if !slices.Contains(plan, "SEARCH messages USING INTEGER PRIMARY KEY (rowid=?)") || slices.ContainsFunc(plan, func(step string) bool {
			return strings.HasPrefix(step, "SCAN messages")
		}) {
			t.Errorf("the plan is %q", plan)
		}
	}
}
