package manage

import (
	"crypto/sha256"
	"crypto/subtle"
)

// A Role is what one of the operator's tokens may do.
type Role string

const (
	// RoleAdmin may do everything.
	RoleAdmin Role = "admin"
	// RoleRead sees everything but secrets, and changes nothing.
	RoleRead Role = "read"
	// RolePublish publishes messages, and does nothing else.
	RolePublish Role = "publish"
)

// Roles lists every role.
var Roles = []Role{RoleAdmin, RoleRead, RolePublish}

// Capabilities returns what the role allows. An unknown role allows nothing.
func (r Role) Capabilities() Capability {
	switch r {
	case RoleAdmin:
		return AppTokenCapabilities | ViewAll | Publish | Operate
	case RoleRead:
		return ViewBase | ViewAll
	case RolePublish:
		return Publish
	}
	return 0
}

// A Token is one of the operator's tokens, from the config.
type Token struct {
	Secret string
	// Name identifies the token in the audit log.
	Name string
	Role Role
}

// Tokens are the tokens of one webhook_dispatch or webhook_admin block.
type Tokens []Token

// Find returns the token with this secret. It compares hashes in constant time, so its timing reveals neither
// the content nor the length of any token.
func (all Tokens) Find(secret string) (Token, bool) {
	given := sha256.Sum256([]byte(secret))
	for _, token := range all {
		if known := sha256.Sum256([]byte(token.Secret)); subtle.ConstantTimeCompare(given[:], known[:]) == 1 {
			return token, true
		}
	}
	return Token{}, false
}
