package released

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"
)

// downtime is how long before a test the release seems to have stopped. Retries
// that were an hour away are then due, and nothing has expired.
const downtime = 2 * time.Hour

// restore gives the gateway a copy of its fixture. Two things in the copy
// change: its deadlines move on to the present, and its endpoints move to the
// ports of this test's receivers. This file knows the release's formats by
// itself, so that no change to the product can alter what the tests start from.
func (g *gateway) restore() manifest {
	m := readJSON[manifest](g.t, g.name+".json")
	if g.postgres {
		dump, err := os.ReadFile(testdata(g.name + ".sql"))
		must(g.t, err)
		// The dump changes the settings of its connection, which is therefore not used again.
		db := g.openDatabase()
		_, err = db.Exec(string(dump))
		must(g.t, err)
		must(g.t, db.Close())
	} else {
		file, err := os.ReadFile(testdata(g.name + ".db"))
		must(g.t, err)
		must(g.t, os.WriteFile(g.sqlitePath(), file, 0o600))
	}

	db := g.openDatabase()
	defer db.Close()
	g.moveDeadlines(db, time.Since(m.Stopped)-downtime)
	var moves []string
	for name, address := range g.addresses() {
		moves = append(moves, m.Addresses[name], address)
	}
	rewrite(g.t, db, "endpoints", "url", strings.NewReplacer(moves...).Replace)
	return m
}

func (g *gateway) openDatabase() *sql.DB {
	driver, source := "sqlite", "file:"+g.sqlitePath()+"?_pragma=busy_timeout(10000)"
	if g.postgres {
		driver, source = "pgx", g.postgresURL
	}
	db, err := sql.Open(driver, source)
	must(g.t, err)
	return db
}

// moveDeadlines moves every time at which something falls due or expires. The times inside ids stay.
func (g *gateway) moveDeadlines(db *sql.DB, by time.Duration) {
	for table, columns := range map[string][]string{
		"answers":     {"expires"},
		"clock":       {"steady", "wall"},
		"deliveries":  {"due", "wake", "settled"},
		"inbound_ids": {"expires"},
		"leases":      {"expires"},
		"messages":    {"once_until", "unrouted"},
		"outages":     {"since", "last_failure"},
		"tokens":      {"expires"},
	} {
		for _, column := range columns {
			_, err := db.Exec(`UPDATE `+table+` SET `+column+` = `+column+` + $1 WHERE `+column+` > 0`, by.Milliseconds())
			must(g.t, err)
		}
	}

	// An entry of the journal has 32 bytes, of which the last 8 are its expiry.
	rewrite(g.t, db, "inbound_journal", "entries", func(entries []byte) []byte {
		for entry := range slices.Chunk(entries, 32) {
			binary.BigEndian.PutUint64(entry[24:], binary.BigEndian.Uint64(entry[24:])+uint64(by.Milliseconds()))
		}
		return entries
	})

	// The end of a rotation's overlap is the only time among an endpoint's secrets.
	rewrite(g.t, db, "endpoints", "secrets", func(sealed []byte) []byte {
		return g.editSealed(sealed, func(secrets []byte) []byte {
			return regexp.MustCompile(`\d{4}-[\d-]+T[\d:.]+Z`).ReplaceAllFunc(secrets, func(text []byte) []byte {
				until, err := time.Parse(time.RFC3339, string(text))
				must(g.t, err)
				return until.Add(by).AppendFormat(nil, time.RFC3339)
			})
		})
	})
}

// editSealed edits the text in a sealed value, which is an 8-byte key id and
// then the text: as it is, or under AES-256-GCM.
func (g *gateway) editSealed(sealed []byte, edit func([]byte) []byte) []byte {
	keyID, rest := sealed[:8], sealed[8:]
	if !g.encrypted {
		return slices.Concat(keyID, edit(rest))
	}
	derived, err := hkdf.Key(sha256.New, []byte(encryptionKey), nil, "caddy-webhooks store", 8+32)
	must(g.t, err)
	block, err := aes.NewCipher(derived[8:])
	must(g.t, err)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	must(g.t, err)
	text, err := gcm.Open(nil, nil, rest, nil)
	must(g.t, err)
	if edited := edit(text); !bytes.Equal(edited, text) {
		return slices.Concat(keyID, gcm.Seal(nil, nil, edited, nil))
	}
	return sealed
}

// rewrite passes one column of every row of a table through edit.
func rewrite[T string | []byte](t *testing.T, db *sql.DB, table, column string, edit func(T) T) {
	rows, err := db.Query(`SELECT id, ` + column + ` FROM ` + table)
	must(t, err)
	defer rows.Close()
	edited := map[int64]T{}
	for rows.Next() {
		var id int64
		var value T
		must(t, rows.Scan(&id, &value))
		edited[id] = edit(value)
	}
	must(t, rows.Err())
	for id, value := range edited {
		_, err := db.Exec(`UPDATE `+table+` SET `+column+` = $1 WHERE id = $2`, value, id)
		must(t, err)
	}
}

func readJSON[T any](t *testing.T, name string) (value T) {
	text, err := os.ReadFile(testdata(name))
	must(t, err)
	must(t, json.Unmarshal(text, &value))
	return value
}
