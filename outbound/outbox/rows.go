package outbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/jsonscan"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// batchRows is the most rows in one transfer. Their payloads are also limited, by database.BatchBytes.
const batchRows = 500

// A row is one row of the outbox table.
type row struct {
	store.OutboxRow
	// fault is why the row cannot be published, or "". It is ASCII, so that a database with any encoding can
	// store it in the error column.
	fault string
}

// selectRows reads the first $1 rows that have no error. It stops after the row that takes the total of
// their payloads past $3 bytes. It returns no payload that has more than $2 bytes; PostgreSQL knows a
// value's length without reading the value. It cuts app and event_type at $4 characters. Text is returned
// as bytes, so that a row which is not UTF-8 cannot make the query fail.
const selectRows = `
	WITH waiting AS (
		SELECT id, position, app, event_type, payload, coalesce(octet_length(payload), 0) AS size
		FROM {table} WHERE error IS NULL ORDER BY position LIMIT $1
	), summed AS (
		SELECT *, count(*) OVER () AS found,
			sum(size) FILTER (WHERE size <= $2) OVER (ORDER BY position, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
		FROM waiting
	)
	SELECT id::text, found, size, convert_to(substr(app, 1, $4), encoding), convert_to(substr(event_type, 1, $4), encoding),
		CASE WHEN size <= $2 THEN convert_to(payload, encoding) END
	FROM summed, (SELECT CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name AS encoding) e
	WHERE coalesce(before, 0) < $3 ORDER BY position, id`

// readRows returns the next batch, in order, and whether more may be waiting.
func (r *Relay) readRows(ctx context.Context, tx pgx.Tx) (rows []*row, more bool, err error) {
	var found int
	result, _ := tx.Query(ctx, r.table.sql(selectRows), batchRows, r.config.MaxPayload, database.BatchBytes, outbound.MaxName+1)
	rows, err = pgx.CollectRows(result, func(from pgx.CollectableRow) (*row, error) {
		var next row
		var size int64
		var app, eventType, payload []byte
		err := from.Scan(&next.UUID, &found, &size, &app, &eventType, &payload)
		next.To, next.Message.EventType = string(app), string(eventType)
		next.Message.Payload = bytes.TrimPrefix(payload, []byte("\ufeff"))
		next.fault = faultOf(&next.Publication, max(size, int64(len(payload))), r.config.MaxPayload)
		return &next, err
	})
	return rows, found == batchRows || len(rows) < found, err
}

// faultOf checks a row by the rules of POST /send/{app}/{eventType}. It returns the rule that the row
// breaks, or "".
func faultOf(p *store.Publication, size, maxPayload int64) string {
	switch payload := p.Message.Payload; {
	case !outbound.ValidName(p.To):
		return "app must be " + outbound.NameRule
	case !outbound.ValidName(p.Message.EventType):
		return "event_type must be " + outbound.NameRule
	case size > maxPayload:
		return fmt.Sprintf("payload has %d bytes, and max_payload is %d", size, maxPayload)
	case !utf8.Valid(payload):
		return "payload is not UTF-8"
	case jsonscan.TooDeep(payload, jsonscan.MaxDepth) >= 0:
		return fmt.Sprintf("payload nests deeper than %d levels", jsonscan.MaxDepth)
	case !json.Valid(payload):
		syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(payload, new(struct{})))
		return fmt.Sprintf("payload is not JSON at byte %d", max(syntax.Offset, 1))
	}
	return ""
}
