package console

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

const (
	operatorCookie  = "webhooks_console"
	operatorSession = 12 * time.Hour
)

var errOnlyPublishes = errors.New("the token's role allows it no page")

// operatorSessions are sessions opened with one of the config's tokens. The cookie is random, and the store
// has its HMAC, keyed with that token. So the cookie reveals nothing about the token, the session always has
// the token's current role, and it ends when the token is removed from the config.
type operatorSessions manage.Tokens

func sessionHash(token manage.Token, cookie string) []byte {
	mac := hmac.New(sha256.New, []byte(token.Secret))
	mac.Write([]byte("console session " + cookie))
	return mac.Sum(nil)
}

func (tokens operatorSessions) open(ctx context.Context, svc *service.Service, given string) (signIn, error) {
	in := signIn{cookie: operatorCookie, value: rand.Text(), expires: time.Now().Add(operatorSession)}
	switch token, known := manage.Tokens(tokens).Find(given); {
	case !known:
		return in, manage.ErrUnauthorized
	case token.Role == manage.RolePublish:
		return in, errOnlyPublishes
	default:
		return in, svc.Store().CreateOperatorSession(ctx, sessionHash(token, in.value), in.expires)
	}
}

func (tokens operatorSessions) resume(v *visit) (*manage.Session, error) {
	token, _, err := tokens.find(v)
	if err != nil {
		return nil, err
	}
	return manage.Operator(v.svc, token)
}

// find returns the token that opened the request's session, and the hash that the session is stored under.
func (tokens operatorSessions) find(v *visit) (token manage.Token, hash []byte, err error) {
	cookie, err := v.r.Cookie(operatorCookie)
	if err != nil {
		return token, nil, manage.ErrUnauthorized
	}
	for _, token := range tokens {
		if token.Role == manage.RolePublish {
			continue
		}
		hash := sessionHash(token, cookie.Value)
		if err := v.store.CheckOperatorSession(v.r.Context(), hash); !errors.Is(err, store.ErrNotFound) {
			return token, hash, err
		}
	}
	return token, nil, manage.ErrUnauthorized
}

func (tokens operatorSessions) end(v *visit) error {
	_, hash, err := tokens.find(v)
	if err == nil {
		err = v.store.DeleteToken(v.r.Context(), hash)
	}
	if err == nil {
		v.setCookie(operatorCookie, "", -1)
	}
	return err
}
