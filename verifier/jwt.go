package verifier

import (
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// readJWT reads a header that holds a JWT, and refuses any other algorithm than the sender's.
func readJWT(header, prefix string, algorithm jose.SignatureAlgorithm) func(Request) (envelope, *Refusal) {
	form := "<JWT signed with " + string(algorithm) + ">"
	return func(r Request) (e envelope, refusal *Refusal) {
		text, refusal := requiredAfter(r.Header, header, prefix, form)
		if refusal != nil {
			return e, refusal
		}
		var err error
		if e.jwt, err = jwt.ParseSigned(text, []jose.SignatureAlgorithm{algorithm}); err != nil {
			return e, malformed(header, prefix+form)
		}
		return e, nil
	}
}
