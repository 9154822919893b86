package database

import (
	"strings"
	"testing"
)

func TestURLThatWouldPutAPasswordInErrorsIsRefused(t *testing.T) {
	for _, url := range []string{
		"postgres://app:a@sesame@127.0.0.1/app",
		"postgresql://app:a@sesame@127.0.0.1",
		"postgres://app:12/sesame@127.0.0.1/app",
		"postgres://app:/sesame@127.0.0.1",
		"postgres://app:a@b/sesame@127.0.0.1/app",
		"postgres://app:a?b@sesame@127.0.0.1/app",
		"postgres://app:a@sesame?b@127.0.0.1/app?sslmode=disable",
		"postgres://127.0.0.1?user=me@server&password=sesame",
		"postgres://app:a@sesame?b=c@127.0.0.1/app",
		"postgres://app:a@b/sesame?c=d@127.0.0.1",
		"postgres://app:12/sesame?c=d@127.0.0.1/app",
	} {
		if _, err := ParsePostgresURL(url); err == nil || strings.Contains(err.Error(), "sesame") || !strings.Contains(err.Error(), "%40") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestURLWithAHarmlessAtSignIsAccepted(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://app:a%40b%2Fc@127.0.0.1/a%40b":                        "app a@b/c a@b",
		"postgres://app:a?b=c:d#e@127.0.0.1/app":                          "app a?b=c:d#e app",
		"postgres://127.0.0.1:5432/app?user=me@server&password=a@b/c":     "me@server a@b/c app",
		"postgres://app:pw@127.0.0.1?dbname=app&user=me@server":           "me@server pw app",
		"postgres://app:pw@127.0.0.1/app?Application_Name=a@b&my.tag=c@d": "app pw app",
		"postgres://app@127.0.0.1/a@b?password=pw":                        "app pw a@b",
		"host=127.0.0.1 user=me@server password=a@b/c@d dbname=app":       "me@server a@b/c@d app",
	} {
		config, err := ParsePostgresURL(url)
		if err != nil {
			t.Errorf("%s: %v", url, err)
		} else if c := config.ConnConfig; c.Host != "127.0.0.1" || c.User+" "+c.Password+" "+c.Database != want {
			t.Errorf("%s: got %s, %s, %s at %s", url, c.User, c.Password, c.Database, c.Host)
		}
	}
}
