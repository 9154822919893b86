package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/cobra"
)

// parseWhen reads a flag that is an RFC 3339 time, a date, or a duration before now. It returns an RFC
// 3339 time for the API.
func parseWhen(flag, text string) (string, error) {
	if ago, err := caddy.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago).UTC().Format(time.RFC3339Nano), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.Format(time.RFC3339Nano), nil
		}
	}
	return "", fmt.Errorf("--%s must be how long ago (90m, 3d), a date in UTC (2026-01-31) or an RFC 3339 time", flag)
}

// parsePeriod applies parseWhen to the flags --since and --until. until may be empty.
func parsePeriod(since, until string) (p period, err error) {
	if p.Since, err = parseWhen("since", since); err == nil && until != "" {
		p.Until, err = parseWhen("until", until)
	}
	return p, err
}

// A period is a range of time, as the API's recover and replay calls take it.
type period struct {
	Since string `json:"since"`
	Until string `json:"until,omitempty"`
}

func readFileOrStdin(cmd *cobra.Command, args []string) ([]byte, error) {
	if len(args) == 0 || args[0] == "-" {
		return io.ReadAll(cmd.InOrStdin())
	}
	return os.ReadFile(args[0])
}

// parseMoment reads a flag that is a count of seconds since 1970 or an RFC 3339 time. An empty text means
// now.
func parseMoment(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Now(), nil
	}
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Unix(seconds, 0), nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("%s: %q is neither seconds since 1970 nor a time such as 2030-01-31T12:00:00Z", flag, text)
	}
	return t, nil
}
