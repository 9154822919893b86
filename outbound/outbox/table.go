package outbox

import (
	_ "embed" // for the schema
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// DefaultTable is the table of a config that names none.
const DefaultTable = "webhook_outbox"

const (
	// channel is the NOTIFY channel on which the table's trigger announces new rows.
	channel = "caddy_webhooks_outbox"
	// maxName is PostgreSQL's limit on a name, less the longest suffix that the schema adds.
	maxName = 63 - len("_notify")
)

//go:embed schema.sql
var schema string

var tableName = regexp.MustCompile(fmt.Sprintf(`^([A-Za-z_]\w{0,62}\.)?[A-Za-z_]\w{0,%d}$`, maxName-1))

// A Table is the name of an outbox table. The names of its owner table and its trigger function are
// derived from it. Names are always quoted in SQL, so their case matters, and an SQL keyword is a valid
// name.
type Table struct{ name string }

// ParseTable reads "table" or "schema.table". Its error is worded to follow the name of the setting. It
// does not quote the text, which may be a misplaced URL with a password.
func ParseTable(name string) (Table, error) {
	if !tableName.MatchString(name) {
		return Table{}, fmt.Errorf("must be 1 to %d letters, digits or '_', with no digit first, and may have a schema and a dot before it", maxName)
	}
	return Table{name}, nil
}

// Schema returns the SQL that creates the outbox.
func (t Table) Schema() string { return t.sql(schema) }

func (t Table) owner() Table { return Table{t.name + "_owner"} }

func (t Table) quoted() string { return pgx.Identifier(strings.Split(t.name, ".")).Sanitize() }

// sql replaces {table}, {owner}, {notify} and {channel} in a statement with this outbox's names.
func (t Table) sql(statement string) string {
	return strings.NewReplacer("{table}", t.quoted(), "{owner}", t.owner().quoted(),
		"{notify}", Table{t.name + "_notify"}.quoted(), "{channel}", channel).Replace(statement)
}
