package docs

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// These configs have public host names, so they are validated and never run.
// "caddy validate" adapts a Caddyfile first.
func TestCaddyfilesAreValid(t *testing.T) {
	t.Parallel()
	authority := testrig.NewAuthority(t, "docs")
	for _, block := range blocksIn(t, "caddyfile") {
		t.Run(block.place(), func(t *testing.T) {
			t.Parallel()
			c := testrig.New(t)
			config := supplySecrets(c, authority.Identity, completeFragment(block.text))
			if res := c.Run("", "validate", "--config", c.WriteFile("Caddyfile", config)); res.Code != 0 {
				t.Errorf("%s%s", config, res.Stderr)
			}
		})
	}
}

// surroundings has the rest of a Caddyfile for each directive with which a fragment may begin.
var surroundings = map[string]string{
	"scheme":           "example.com {\nwebhook_verify /hook sender {\n%ssecret {env.SECRET}\n}\nreverse_proxy app:3000\n}\n",
	"legacy_signature": "example.com {\nwebhook_dispatch {\ntoken {env.TOKEN}\n%s}\n}\n",
}

// completeFragment puts a fragment into a Caddyfile, and returns a whole Caddyfile as it is.
func completeFragment(config string) string {
	directive, _, _ := strings.Cut(config, " ")
	if format, isFragment := surroundings[directive]; isFragment {
		return fmt.Sprintf(format, config)
	}
	return config
}

var placeholder = regexp.MustCompile(`\{(env|file)\.([^{}]+)\}`)

// supplySecrets gives each {env.*} and {file.*} of a config a value that suits the option
// before it. It returns the config, with its files now in the node's folder.
func supplySecrets(c *testrig.Caddy, id testrig.Identity, config string) (supplied string) {
	for i := 0; ; i++ {
		at := placeholder.FindStringSubmatchIndex(config)
		if at == nil {
			return supplied + config
		}
		supplied += config[:at[0]]
		kind, name := config[at[2]:at[3]], config[at[4]:at[5]]
		if value := valueAfter(supplied, name, id); kind == "env" {
			c.Env = append(c.Env, name+"="+value)
		} else {
			name = c.WriteFile(fmt.Sprint("secret", i), value)
		}
		supplied, config = supplied+"{"+kind+"."+name+"}", config[at[1]:]
	}
}

// valueAfter returns a value for the placeholder with this name, which follows the text before.
func valueAfter(before, name string, id testrig.Identity) string {
	signingKey, publicKey := verifier.NewKeyPair()
	for _, rule := range []struct{ option, value string }{
		{`\btoken`, "a-token-for-" + name}, // two tokens with different roles must differ
		{`_certificate`, id.Certificate},
		{`client_key`, id.Key},
		{`(store|outbox) postgres`, "postgres://db.invalid/webhooks"},
		{`store redis`, "redis://redis.invalid"},
		{`scheme basic\s+secret`, "user:password"},
		{`public_key`, publicKey},
		{`signing_key`, signingKey},
		{`(_url|_proxy|_queue|notify|endpoint \S+)`, "https://example.com"},
	} {
		if regexp.MustCompile(rule.option + ` $`).MatchString(before) {
			return rule.value
		}
	}
	return testrig.Secret
}
