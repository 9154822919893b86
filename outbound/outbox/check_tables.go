package outbox

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A setupError is a fault in the outbox's tables or privileges, which only the operator can correct.
// reason is the value of "reason" in the log.
type setupError struct{ reason, text string }

func (e *setupError) Error() string { return e.text }

type column struct{ Name, Type string }

// A tableSpec is the columns and privileges that the Relay needs on a table. The first column must be the
// primary key.
type tableSpec struct {
	columns    []column
	privileges []string
}

var (
	outboxSpec = tableSpec{
		[]column{{"id", "uuid"}, {"position", "bigint"}, {"app", "text"}, {"event_type", "text"}, {"payload", "text"},
			{"created_at", "timestamp with time zone"}, {"error", "text"}},
		[]string{"SELECT", "UPDATE", "DELETE"},
	}
	ownerSpec = tableSpec{[]column{{"only_row", "boolean"}, {"outbox", "bigint"}}, []string{"SELECT", "INSERT"}}
)

// checkTables returns a setupError unless the outbox table and its owner table both meet their tableSpec.
func (r *Relay) checkTables(ctx context.Context) error {
	if err := r.checkTable(ctx, r.table, outboxSpec); err != nil {
		return err
	}
	return r.checkTable(ctx, r.table.owner(), ownerSpec)
}

func (r *Relay) checkTable(ctx context.Context, t Table, want tableSpec) error {
	command := "caddy webhooks outbox-schema"
	if r.table.name != DefaultTable {
		command += " " + r.table.name
	}
	wrong := func(format string, args ...any) error {
		return &setupError{"outbox_table", fmt.Sprintf("the table %s %s: %q prints the SQL for an outbox", t.name, fmt.Sprintf(format, args...), command)}
	}
	rows, _ := r.pool.Query(ctx, `SELECT attname::text, format_type(atttypid, NULL) FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND NOT attisdropped`, t.quoted())
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	if err != nil {
		return err
	}
	if len(columns) == 0 {
		return wrong("does not exist in the database %s", r.pool.Config().ConnConfig.Database)
	}
	for _, c := range want.columns {
		i := slices.IndexFunc(columns, func(has column) bool { return has.Name == c.Name })
		if i < 0 {
			return wrong("has no column %s", c.Name)
		}
		if has := columns[i].Type; has != c.Type && (has != "character varying" || c.Type != "text") {
			return wrong("has the column %s as %s, which must be %s", c.Name, has, c.Type)
		}
	}
	var hasKey bool
	var denied []string
	err = r.pool.QueryRow(ctx, `SELECT
		EXISTS (SELECT FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
			WHERE conrelid = to_regclass($1) AND contype = 'p' AND attname::text = $2),
		ARRAY(SELECT p FROM unnest($3::text[]) p WHERE NOT has_table_privilege(to_regclass($1), p))`,
		t.quoted(), want.columns[0].Name, want.privileges).Scan(&hasKey, &denied)
	switch {
	case err != nil:
		return err
	case !hasKey:
		return wrong("must have the column %s as its primary key", want.columns[0].Name)
	case len(denied) > 0:
		return &setupError{"outbox_table", fmt.Sprintf("the user %s lacks %s on the table %s: grant that",
			r.pool.Config().ConnConfig.User, strings.Join(denied, ", "), t.name)}
	}
	return nil
}
