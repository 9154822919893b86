package upgrade

import (
	"context"
	"encoding/json"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// forgottenSetting holds the ids that an operator has made the gateway forget while the
// upgrade was unfinished. It is a JSON array of their dedupe.Key.IDHash.
const forgottenSetting = "queue_upgrade_forgotten"

// Forget keeps an unfinished upgrade from remembering an id again when it moves that
// id's webhook. It does nothing once the upgrade has finished.
//
// Call it before the id is removed from the receipts and from the dedupe store. A webhook
// is then either moved before this call, so that the removal finds it, or moved without its id.
func Forget(ctx context.Context, db *database.DB, id dedupe.Key) error {
	if unfinished, err := isUnfinished(db.Read(ctx)); !unfinished {
		return err
	}
	return db.Write(ctx, func(tx *database.Tx) error {
		tx.Lock(advisoryLock)
		if unfinished, err := isUnfinished(tx); !unfinished {
			return err
		}
		hashes, err := forgottenIDs(tx)
		if err != nil {
			return err
		}
		text, err := json.Marshal(append(hashes, id.IDHash()))
		database.PutSetting(tx, forgottenSetting, text)
		return err
	})
}

// isUnfinished reports whether the upgrade has yet to begin, or has begun and not finished.
func isUnfinished(q database.Querier) (unfinished bool, err error) {
	err = q.Get(`SELECT EXISTS (SELECT 1 FROM applications WHERE uid = ?) OR EXISTS (SELECT 1 FROM settings WHERE name = ?)`,
		queueApplication, planSetting).Scan(&unfinished)
	return unfinished, err
}

func forgottenIDs(q database.Querier) (hashes []int64, err error) {
	text, err := database.Setting(q, forgottenSetting)
	if text != nil {
		err = json.Unmarshal(text, &hashes)
	}
	return hashes, err
}
