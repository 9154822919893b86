package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

// show prints one of the API's answers. With --json it prints the JSON. Otherwise it decodes a T, and
// prints the table that rows makes of it.
func show[T any](g *gatewayClient, answer json.RawMessage, rows func(T) [][]string) error {
	if g.asJSON {
		_, err := fmt.Fprintf(g.out, "%s\n", printableJSON(bytes.TrimSpace(answer)))
		return err
	}
	var value T
	if err := json.Unmarshal(answer, &value); err != nil {
		return err
	}
	table := tabwriter.NewWriter(g.out, 0, 0, 2, ' ', 0)
	for _, row := range rows(value) {
		for i, cell := range row {
			row[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printable replaces control characters with spaces, so that text from a customer or a sender cannot move
// the cursor or break a table.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// printableJSON escapes the characters that JSON allows in a string and a terminal may obey.
func printableJSON(text []byte) []byte {
	return terminalControls.ReplaceAllFunc(text, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) })
}

var terminalControls = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)
