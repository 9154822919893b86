package inbound

import (
	"bytes"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// Hidden stands in for a value that people are not shown.
const Hidden = "[hidden]"

// secretName matches the names of headers and query parameters that may carry a
// credential or a signature. It errs on the side of hiding.
var secretName = regexp.MustCompile(`(?i)auth|cookie|credential|hmac|jwt|key|pass|pwd|secret|session|sig|token|assertion|bearer|hash|-mac$|^code$`)

// likeSignature matches a value that has the form of an HMAC, in hex or in base64. A scheme
// of the operator's own can have its signature in a header of any name.
var likeSignature = regexp.MustCompile(`[0-9a-fA-F]{40}|[\w+/-]{27}=`)

func isSecret(name string) bool {
	return secretName.MatchString(name) && !strings.EqualFold(name, "Idempotency-Key")
}

// A ShownRequest is a queued request as people may see it.
type ShownRequest struct {
	Method, Host string
	// Target is the path and the query, as the destination gets them.
	Target   string
	Header   http.Header
	ClientIP string
	Body     []byte
}

// Shown returns the request with its credentials and signatures Hidden.
func (q *Request) Shown() (*ShownRequest, error) {
	r, err := q.HTTP()
	if err != nil {
		return nil, err
	}
	for name, values := range r.Header {
		for i, value := range values {
			// Proxies copy the URL into headers such as Referer and X-Original-Uri.
			if values[i] = hideInQuery(value); isSecret(name) || likeSignature.MatchString(values[i]) && name != "Webhook-Id" {
				values[i] = Hidden
			}
		}
	}
	return &ShownRequest{Method: r.Method, Host: r.Host, Target: hideInQuery(r.RequestURI), Header: r.Header, ClientIP: q.ClientIP, Body: hideInBody(q.Body)}, nil
}

// These providers put a credential in the body. Whoever saw it could send any other body with it.
var (
	// graphSecret matches the field in which Microsoft Graph sends the secret.
	graphSecret = regexp.MustCompile(`("clientState"\s*:\s*")(?:[^"\\]|\\.)*`)
	// mailgunSignature matches that field in JSON, and in either kind of form.
	mailgunSignature = regexp.MustCompile(`(signature(?:"\s*:\s*"|=|"\s+))[0-9a-f]{64}`)
)

func hideInBody(body []byte) []byte {
	has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	if has(`"clientState"`) {
		body = graphSecret.ReplaceAll(body, []byte("${1}"+Hidden))
	}
	if has("signature") && has("token") && has("timestamp") {
		body = mailgunSignature.ReplaceAll(body, []byte("${1}"+Hidden))
	}
	return body
}

// queryPair matches one parameter of a query, with the character before it.
var queryPair = regexp.MustCompile(`[?&;][^&;]*`)

// hideInQuery hides the secret values after the first "?" of a text, and a value
// that has no name, which is how some apps take a token.
func hideInQuery(text string) string {
	at := strings.IndexByte(text, '?')
	if at < 0 {
		return text
	}
	return text[:at] + queryPair.ReplaceAllStringFunc(text[at:], func(pair string) string {
		name, _, named := strings.Cut(pair[1:], "=")
		switch decoded, err := url.QueryUnescape(name); {
		case !named && len(name) >= 16:
			return pair[:1] + Hidden
		case named && (err != nil || isSecret(decoded)):
			return pair[:1] + name + "=" + Hidden
		}
		return pair
	})
}
