package manage

import "testing"

func TestARedactedURLHasOnlyItsSchemeAndHost(t *testing.T) {
	for given, want := range map[string]string{
		"":                                   "",
		"https://example.com":                "https://example.com",
		"https://example.com:8443/":          "https://example.com:8443/",
		"https://user:password@example.com/": "https://example.com/",
		"https://example.com/hook/s3cret":    "https://example.com/***",
		"https://example.com/swordfish":      "https://example.com/***",
		"https://example.com?swordfish=1":    "https://example.com/***",
		"https://example.com/#swordfish":     "https://example.com/***",
		"https://[2001:db8::1]/swordfish":    "https://[2001:db8::1]/***",
		// A Location header can have any text.
		"//example.com/swordfish":       "//example.com/***",
		"/login/swordfish":              "***",
		"swordfish":                     "***",
		"app:swordfish":                 "***",
		"https://user:sword/fish@host/": "***",
	} {
		if got := RedactURL(given); got != want {
			t.Errorf("%s is shown as %s, want %s", given, got, want)
		}
	}
}
