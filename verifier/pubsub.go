package verifier

import (
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const googleKeys = "https://www.googleapis.com/oauth2/v3/certs"

// pubsub verifies Google Cloud Pub/Sub's push requests. Their proof is an identity token, which does not
// cover the body. Any Google customer can get a token with any audience, so the token's service account is
// checked too.
var pubsub = &mechanism{
	headers: []string{authorization}, credential: inHeader(authorization), covers: noBody, id: inBody("message.messageId"),
	parseAudience: func(words []string) error {
		if len(words) != 2 || !strings.Contains(words[1], "@") {
			return errors.New("audience <audience> <service account>: the subscription's audience, which by default is its push URL, " +
				"and the email address of its service account")
		}
		return nil
	},
	read: readJWT(authorization, "Bearer ", jose.RS256), verify: verifyPubSub,
}

type googleClaims struct {
	jwt.Claims
	Email         string `json:"email"`
	EmailVerified bool   `json:"email_verified"`
}

// verifyPubSub checks the claims before the signature, so that a token with the wrong claims causes no
// fetch of keys.
func verifyPubSub(ctx context.Context, p *Pending, _ Body) (*Refusal, error) {
	token, v := p.envelope.jwt, p.verifier
	var claims googleClaims
	switch {
	case token.UnsafeClaimsWithoutVerification(&claims) != nil || claims.Expiry == nil:
		return malformed(authorization, "Bearer <identity token>"), nil
	case strings.TrimPrefix(claims.Issuer, "https://") != "accounts.google.com":
		return refuse(UntrustedKey, "the token was not issued by accounts.google.com"), nil
	case !claims.Audience.Contains(v.audience[0]):
		return refuse(WrongAudience, "the token is for another audience than the one that is configured"), nil
	case claims.Email != v.audience[1] || !claims.EmailVerified:
		return refuse(WrongAudience, "the token is of another service account than the one that is configured"), nil
	}
	switch err := claims.ValidateWithLeeway(jwt.Expected{Time: p.now}, v.window.future); {
	case errors.Is(err, jwt.ErrExpired):
		return refuse(TimestampTooOld, "by this server's clock the token has expired"), nil
	case err != nil:
		return refuse(TimestampTooNew, "by this server's clock the token is not valid yet"), nil
	}
	key, err := v.provider.key(ctx, googleKeys, token.Headers[0].KeyID, p.now, parseJWKS)
	switch {
	case err != nil:
		return nil, err
	case key == nil:
		return refuse(UntrustedKey, "the token names a key that Google does not have"), nil
	}
	return mismatchUnless(token.Claims(key) == nil, nil)
}

func parseJWKS(document []byte, _ time.Time) (keySet, time.Time, error) {
	var set jose.JSONWebKeySet
	err := json.Unmarshal(document, &set)
	keys := keySet{}
	for _, key := range set.Keys {
		if public, ok := key.Key.(*rsa.PublicKey); ok {
			keys[key.KeyID] = public
		}
	}
	if err != nil || len(keys) == 0 {
		return nil, time.Time{}, errors.New("the answer holds no RSA keys")
	}
	return keys, time.Time{}, nil
}
