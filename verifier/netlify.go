package verifier

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const netlifySignature = "X-Webhook-Signature"

// netlify verifies Netlify's webhooks, whose signature header is a JWT that contains the body's digest.
var netlify = &mechanism{
	headers: []string{netlifySignature}, eventType: inHeader("X-Netlify-Event"), parseSecret: textSecret,
	read: readJWT(netlifySignature, "", jose.HS256), verify: verifyNetlify, sign: signNetlify,
}

type netlifyClaims struct {
	Issuer string `json:"iss"`
	Digest string `json:"sha256"`
}

// hs256Key pads a secret with zeros to the length that go-jose asks for. HMAC pads a
// key in the same way, so the signature is the same, and Netlify allows short secrets.
func hs256Key(secret []byte) []byte {
	return slices.Concat(secret, make([]byte, max(0, sha256.Size-len(secret))))
}

func verifyNetlify(_ context.Context, p *Pending, body Body) (*Refusal, error) {
	var claims netlifyClaims
	if !slices.ContainsFunc(p.verifier.secrets, func(key macKey) bool { return p.envelope.jwt.Claims(hs256Key(key.secret), &claims) == nil }) {
		return mismatch(), nil
	}
	digest, err := hashOf(sha256.New(), "", body, "")
	return mismatchUnless(claims == netlifyClaims{"netlify", hex.EncodeToString(digest)}, err)
}

func signNetlify(secret []byte, d Draft) (Signed, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: hs256Key(secret)}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return Signed{}, err
	}
	digest := sha256.Sum256(d.Body)
	token, err := jwt.Signed(signer).Claims(netlifyClaims{"netlify", hex.EncodeToString(digest[:])}).Serialize()
	return d.signed(Header{netlifySignature, token}), err
}
