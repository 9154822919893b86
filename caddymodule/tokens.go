package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"golang.org/x/net/http/httpguts"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/caddymodule/setting"
)

const minToken, maxName = 16, 64

// TokenConfig is one of the operator's Bearer tokens, with a name or a role.
type TokenConfig struct {
	// The token, of 16 characters or more. Required.
	Token string `json:"token,omitempty"`
	// The token's name in the audit log. Default: the name of its role.
	Name string `json:"name,omitempty"`
	// The token's role. admin may do everything, read may see everything except secrets, and publish may only
	// publish. Default: admin.
	Role string `json:"role,omitempty"`
}

// tokenOption reads a token into plain or, if it has a block, into named.
func tokenOption(d *caddyfile.Dispenser, plain *[]string, named *[]TokenConfig) option {
	o := oneArg("token", "<token>, and perhaps a block with name and role", func(token string) error {
		c := TokenConfig{Token: token}
		err := parseBlock(d, "token", []option{
			textOption("name", "<name>, in quotes if it has spaces", &c.Name), textOption("role", "admin, read or publish", &c.Role),
		})
		if c.Name == "" && c.Role == "" {
			*plain = append(*plain, token)
		} else {
			*named = append(*named, c)
		}
		return err
	})
	o.repeatable = true
	return o
}

func resolveTokens(plain []string, named []TokenConfig) (tokens manage.Tokens, err error) {
	all := slices.Clone(named)
	for _, token := range plain {
		all = append(all, TokenConfig{Token: token})
	}
	if len(all) == 0 {
		return nil, errors.New("token is required: make one with \"openssl rand -hex 24\"")
	}
	for _, c := range all {
		token, err := c.resolve()
		if err != nil {
			return nil, err
		}
		if twin, found := tokens.Find(token.Secret); found && twin != token {
			return nil, fmt.Errorf("the tokens %q and %q are the same text, with another name or role: give each its own", twin.Name, token.Name)
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}

func (c TokenConfig) resolve() (t manage.Token, err error) {
	t.Role = cmp.Or(manage.Role(c.Role), manage.RoleAdmin)
	t.Name = cmp.Or(c.Name, string(t.Role))
	switch t.Secret, err = setting.Resolve("token", c.Token); {
	case err != nil:
		return t, err
	case len(t.Secret) < minToken || !httpguts.ValidHeaderFieldValue(t.Secret):
		return t, fmt.Errorf("token must be one line of %d characters or more: make one with \"openssl rand -hex 24\"", minToken)
	case t.Role.Capabilities() == 0:
		return t, errors.New("token: role must be admin, read or publish")
	}
	return t, checkShownName("token: name", t.Name)
}

// checkShownName refuses a name that is too long, or that could not be shown safely on a page or in a log.
func checkShownName(setting, name string) error {
	if !utf8.ValidString(name) || utf8.RuneCountInString(name) > maxName || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%s must be one line of at most %d characters", setting, maxName)
	}
	return nil
}
