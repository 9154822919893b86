package verifier

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
)

// MaxUnsignedHandshake is the size of the largest body that AnswerUnsigned needs to see.
const MaxUnsignedHandshake = 4 << 10

// A Reply answers a handshake, in place of the app.
type Reply struct {
	Status            int
	ContentType, Body string
	// OfferedSecret is a secret that the request asks the operator to configure.
	// Anyone can send one. It must not be logged.
	OfferedSecret string
}

// An unsignedHandshake answers a provider's handshake that has no valid signature. It is given no key, so
// it cannot be made to sign an attacker's text. It returns two nils for a request that is not a handshake.
type unsignedHandshake func(s *Scheme, r Request, body []byte) (*Reply, *Refusal)

// A signedHandshake answers a provider's handshake that has been verified, or returns nil for an ordinary
// event. It must decide by the body alone, since whoever replays a request can change its unsigned
// headers.
type signedHandshake func(ctx context.Context, v Verified) (*Reply, error)

// HasUnsignedHandshake reports whether the provider has a handshake without a signature. If so, a refused
// request should be passed to AnswerUnsigned.
func (s *Scheme) HasUnsignedHandshake() bool { return s.preset.unsigned != nil }

// AnswerUnsigned answers a request that was refused, if it is the sender's handshake.
// It returns a Refusal for a handshake that has failed, and two nils for any other request.
func (s *Scheme) AnswerUnsigned(r Request, body []byte) (*Reply, *Refusal) {
	if s.preset.unsigned == nil || len(body) > MaxUnsignedHandshake {
		return nil, nil
	}
	return s.preset.unsigned(s, r, body)
}

// AnswerHandshake returns nil unless the request is a handshake. It may call the
// provider, and then fail with ErrProviderUnavailable.
func (v Verified) AnswerHandshake(ctx context.Context) (*Reply, error) {
	if v.scheme.preset.signed == nil {
		return nil, nil
	}
	return v.scheme.preset.signed(ctx, v)
}

func (v Verified) at(path string) jsonValue { return valueAt(v.body.Open(), path) }

// okIf returns an empty 200 for a handshake, and nil otherwise.
func okIf(isHandshake bool) *Reply {
	if !isHandshake {
		return nil
	}
	return &Reply{Status: http.StatusOK}
}

// echo returns a 200 whose body is text, or nil if text is empty.
func echo(text string) *Reply {
	if text == "" {
		return nil
	}
	return &Reply{Status: http.StatusOK, ContentType: "text/plain", Body: text}
}

// echoParameter returns a handshake that answers a request of the given method with the value of a query
// parameter.
func echoParameter(method, name string) unsignedHandshake {
	return func(_ *Scheme, r Request, _ []byte) (*Reply, *Refusal) {
		if r.Method != method {
			return nil, nil
		}
		return echo(r.query().Get(name)), nil
	}
}

const metaVerifyToken = "hub.verify_token"

func (s *Scheme) isVerifyToken(text string) bool {
	return s.verifyToken != "" && sameSecret([]byte(s.verifyToken), []byte(text))
}

func metaSubscribe(s *Scheme, r Request, _ []byte) (*Reply, *Refusal) {
	switch query := r.query(); {
	case r.Method != http.MethodGet || query.Get("hub.mode") != "subscribe":
		return nil, nil
	case s.verifyToken == "":
		return nil, refuse(ChallengeUnsupported, "this handshake needs verify_token: set it to the verify token that the sender was given")
	case !s.isVerifyToken(query.Get(metaVerifyToken)):
		return nil, refuse(VerifyTokenMismatch, "hub.verify_token is not the verify_token that is configured")
	default:
		return echo(query.Get("hub.challenge")), nil
	}
}

func intercomProbe(_ *Scheme, r Request, _ []byte) (*Reply, *Refusal) {
	return okIf(r.Method == http.MethodHead), nil
}

// slackCertificateCheck answers Slack's unsigned ssl_check. A request that has a signature stays refused:
// it may be a real command that was signed with another secret, and a 200 would lose it.
func slackCertificateCheck(s *Scheme, r Request, body []byte) (*Reply, *Refusal) {
	form, _ := url.ParseQuery(string(body)) // malformed pairs are skipped
	return okIf(r.Method == http.MethodPost && form.Get("ssl_check") == "1" && !s.preset.mechanism.isIn(r.Header)), nil
}

var woocommercePingBody = regexp.MustCompile(`^webhook_id=\d+$`)

func woocommercePing(_ *Scheme, r Request, body []byte) (*Reply, *Refusal) {
	return okIf(r.Method == http.MethodPost && woocommercePingBody.Match(body)), nil
}

// notionTokenForm limits the characters of a verification token. Anyone can send one, and it must be
// harmless wherever it is shown or pasted.
var notionTokenForm = regexp.MustCompile(`^[\w-]{1,256}$`)

func notionToken(_ *Scheme, r Request, body []byte) (*Reply, *Refusal) {
	token := valueAt(memoryBody{body}.Open(), "verification_token").text()
	if r.Method != http.MethodPost || !notionTokenForm.MatchString(token) {
		return nil, nil
	}
	return &Reply{Status: http.StatusOK, OfferedSecret: token}, nil
}

// notionTokenAgain answers Notion's handshake when it is signed with a secret that is already configured.
// Its body contains that secret, and must not reach the app.
func notionTokenAgain(_ context.Context, v Verified) (*Reply, error) {
	return okIf(v.at("verification_token").exists()), nil
}

// noEvents answers the empty batch with which Xero and LINE test a URL.
func noEvents(_ context.Context, v Verified) (*Reply, error) {
	return okIf(v.at("events").isEmptyArray), nil
}

func twitchChallenge(_ context.Context, v Verified) (*Reply, error) {
	return echo(v.at("challenge").text()), nil
}

// discordPing answers Discord's two kinds of ping. Type 0 is the ping of an events URL. Type 1 is the ping
// of an interactions URL, but every event at an events URL has type 1 too, so a body with an "event"
// member is never a ping.
func discordPing(_ context.Context, v Verified) (*Reply, error) {
	switch kind := v.at("type").number(); {
	case kind != "0" && kind != "1", v.at("event").exists():
		return nil, nil
	case kind == "0":
		return &Reply{Status: http.StatusNoContent, ContentType: "application/json"}, nil
	default:
		return &Reply{Status: http.StatusOK, ContentType: "application/json", Body: `{"type":1}`}, nil
	}
}

func zoomValidation(_ context.Context, v Verified) (*Reply, error) {
	if v.EventType != "endpoint.url_validation" {
		return nil, nil
	}
	token := v.at("payload.plainToken").text()
	body, err := json.Marshal(struct {
		Plain     string `json:"plainToken"`
		Encrypted string `json:"encryptedToken"`
	}{token, hex.EncodeToString(macOf(sha256.New, v.secret, token))})
	return &Reply{Status: http.StatusOK, ContentType: "application/json", Body: string(body)}, err
}
