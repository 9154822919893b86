package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/leakcheck"
	"github.com/caddywebhooks/caddy-webhooks/caddymodule/setting"
	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// The length is not in the pattern, where compiling it would slow every start of Caddy.
var sourceName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:-]*$`)

func validSourceName(name string) bool {
	return utf8.RuneCountInString(name) <= 128 && sourceName.MatchString(name)
}

// lateRetry is how long an id is remembered, by default, beyond its provider's last documented retry.
const lateRetry = 24 * time.Hour

func init() { caddy.RegisterModule(new(Verify)) }

// Verify is webhook_verify. It passes a webhook to the next handler only if its signature is valid, its
// timestamp is recent, and its id has not been handled before.
type Verify struct {
	// The path to guard. Every spelling of it is guarded, and so is every path below it. Default: all requests
	// that reach this handler.
	Path string `json:"path,omitempty"`

	// Guards only those requests under Path that have this parameter, for an app that routes by it. Default:
	// all of them.
	Query *VerifyQuery `json:"query,omitempty"`

	// Treats the segment after Path as the name of a tenant. Each tenant has its own secrets, which are set
	// through the API, and Keys must be empty. Default: false.
	Tenants bool `json:"tenants,omitempty"`

	// The sender's name, which scopes its ids and labels logs and metrics.
	// Required.
	Source string `json:"source,omitempty"`

	// The keys that may have signed a request, newest first. Required, except with Tenants and in the schemes
	// paypal, sns, pubsub and notion.
	Keys []VerifyKey `json:"keys,omitempty"`

	// The id that the sender has for this endpoint. With it, public keys check v2a signatures. Default: none,
	// and they check the deprecated v1a.
	EndpointID string `json:"endpoint_id,omitempty"`

	SchemeConfig

	// The guarded path's URL as the sender has it, for a scheme that signs the URL.
	// The rest of the path and the query are added. Default: the URL as it arrived,
	// with a trusted proxy's X-Forwarded-Proto and X-Forwarded-Host.
	PublicURL string `json:"public_url,omitempty"`

	// The token that Meta's handshake must show. Default: none, and the handshake is refused.
	VerifyToken string `json:"verify_token,omitempty"`

	// What binds a message to this receiver, where the provider has one key for all
	// its customers: PayPal's webhook id, the ARNs of SNS topics, or Pub/Sub's
	// audience and then its service account. Required for those schemes.
	Audience []string `json:"audience,omitempty"`

	// How far a timestamp may be from the clock, in either direction. Default: 5m. For a provider whose
	// retries may keep the first timestamp, the default for the past is longer by the span of those retries.
	Tolerance caddy.Duration `json:"tolerance,omitempty"`

	// The largest body, in bytes. Default: 5 MiB, or more for a sender that needs it.
	MaxBody int64 `json:"max_body,omitempty"`

	// How long a handled id is remembered: at least twice the tolerance.
	// Default: 96h, or longer if the tolerance or the sender's retries need it.
	Dedupe caddy.Duration `json:"dedupe,omitempty"`

	// Passes on every verified request, and remembers no ids. Default: false.
	DedupeOff bool `json:"dedupe_off,omitempty"`

	// Loads the config even if the leak check finds a way for unverified requests to reach what this handler
	// guards. Default: false.
	AllowUnguarded bool `json:"allow_unguarded,omitempty"`

	app  *App
	gate gate.Gate
	// httpLog is the parent of the loggers to which Caddy writes requests.
	httpLog *zap.Logger
}

// VerifyQuery is a parameter that an app routes by. It is recognised in any spelling: in the query, in a
// posted form, or as /<name>/<value> in the path.
type VerifyQuery struct {
	// The parameter's name. Required.
	Name string `json:"name"`
	// The parameter's value. Default: any value.
	Value string `json:"value,omitempty"`
}

// VerifyKey is one key. Exactly one field is set, and it takes {env.*} and
// {file.*} placeholders.
type VerifyKey struct {
	// The secret as the provider shows it.
	Secret string `json:"secret,omitempty"`
	// Text whose own bytes are the HMAC key.
	RawSecret string `json:"raw_secret,omitempty"`
	// A whpk_ Ed25519 public key, or one as Discord or SendGrid shows it.
	PublicKey string `json:"public_key,omitempty"`
}

// CaddyModule returns the Caddy module information.
func (*Verify) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.webhook_verify", New: func() caddy.Module { return new(Verify) }}
}

// Provision checks the settings.
func (v *Verify) Provision(ctx caddy.Context) (err error) {
	if !validSourceName(v.Source) {
		return errors.New("source is required, and is a name of up to 128 letters, digits and _.:- such as billing")
	}
	if v.app, err = appFrom(ctx); err != nil {
		return err
	}
	if err := v.configure(); err != nil {
		return fmt.Errorf("source %s: %w", v.Source, err)
	}
	if err := v.app.checkRoutes(ctx); err != nil {
		return err
	}
	if err := v.app.verifiers.add(v); err != nil {
		return err
	}
	v.app.usesIDs = v.app.usesIDs || v.gate.Window > 0
	v.gate.Source, v.gate.Host, v.gate.Log = v.Source, gateHost{v.app}, ctx.Logger().With(zap.String("source", v.Source))
	v.httpLog = ctx.Logger(new(caddyhttp.App)).Named("log")
	v.gate.Stats = sources.Open(v.Source, v.gate.Verifier.Name())
	return nil
}

func (v *Verify) configure() (err error) {
	if v.gate.Path, err = widepath.Parse(v.Path); err != nil {
		return fmt.Errorf("path %q: %w", v.Path, err)
	}
	if v.Query != nil {
		if v.gate.Query, err = widepath.ParseQuery(v.Query.Name, v.Query.Value); err != nil {
			return fmt.Errorf("query: %w", err)
		}
	}
	if v.gate.Verifier, err = v.newVerifier(); err != nil {
		return err
	}
	if v.PublicURL != "" {
		if v.gate.PublicURL, err = resolvePublicURL(v.PublicURL, v.gate.Verifier.Scheme); err != nil {
			return err
		}
	}
	replayable, retries := v.gate.Verifier.Replayable(), v.gate.Verifier.Retries()
	switch window := time.Duration(v.Dedupe); {
	case v.MaxBody < 0:
		return errors.New("max_body must be a positive size, such as 5MiB")
	case window < 0:
		return errors.New("dedupe must be a positive duration, such as 96h")
	case window > 0 && v.DedupeOff:
		return errors.New("dedupe and dedupe_off are both set: keep one")
	case window > 0 && window < replayable && v.Tolerance == 0 && replayable > 2*verifier.DefaultTolerance:
		return fmt.Errorf("dedupe %s would let a captured request be replayed, as the %s scheme accepts a timestamp for as long as its sender retries: "+
			"make it at least %s, or set a shorter tolerance", window, v.gate.Verifier.Name(), replayable)
	case window > 0 && window < replayable:
		return fmt.Errorf("dedupe %s would let a captured request be replayed: make it at least %s, twice the tolerance", window, replayable)
	case !v.DedupeOff:
		v.gate.Window = cmp.Or(window, max(gate.DefaultWindow, replayable, retries+lateRetry))
	}
	v.gate.MaxBody = cmp.Or(v.MaxBody, v.gate.Verifier.DefaultMaxBody())
	return nil
}

func (v *Verify) newVerifier() (*verifier.Verifier, error) {
	config, err := v.verifierConfig()
	switch v.gate.Tenants = v.Tenants; {
	case err != nil:
		return nil, err
	case !v.Tenants:
		return verifier.New(config)
	case v.gate.Path.String() == "":
		return nil, errors.New("tenants needs a path, after which the next segment names the tenant: write webhook_verify /hooks/github " + v.Source)
	case v.app.location.postgres != "" && len(v.app.keys) == 0:
		return nil, errors.New("tenants with store postgres needs an encryption_key, as the database will hold their secrets: " +
			"add one to the webhooks global option")
	}
	return verifier.NewForTenants(config)
}

// verifierConfig resolves the placeholders in what the verifier takes.
func (v *Verify) verifierConfig() (c verifier.Config, err error) {
	c = v.VerifierScheme()
	c.Tolerance, c.DedupeOff = time.Duration(v.Tolerance), v.DedupeOff
	c.Transport, c.KeyCache, c.ClientIP = newKeyTransport(v.app), fetchedKeys, clientIP
	if v.EndpointID != "" {
		if c.EndpointID, err = setting.Resolve("endpoint_id", v.EndpointID); err != nil {
			return c, err
		}
	}
	if v.VerifyToken != "" {
		if c.VerifyToken, err = setting.Resolve("verify_token", v.VerifyToken); err != nil {
			return c, err
		}
	}
	for _, key := range v.Keys {
		resolved, err := key.Resolve()
		if err != nil {
			return c, err
		}
		c.Keys = append(c.Keys, resolved)
	}
	c.Audience, err = setting.ResolveAll("audience", v.Audience)
	return c, err
}

func resolvePublicURL(text string, scheme *verifier.Scheme) (string, error) {
	text, err := setting.Resolve("public_url", text)
	if err != nil {
		return "", err
	}
	switch u, err := url.Parse(text); {
	case !scheme.SignsURL():
		return "", fmt.Errorf("public_url has no effect, as the %s scheme does not sign the URL: remove it", scheme.Name())
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		return "", errors.New("public_url must be the whole URL of the guarded path, such as https://example.com/hooks/twilio")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return "", errors.New("public_url takes no credentials, query or fragment: each request's own query is added")
	}
	return text, nil
}

// HasEventType implements leakcheck.Guard. It returns true for an invalid scheme, which Provision will
// report.
func (v *Verify) HasEventType() bool {
	has, err := verifier.HasEventType(v.VerifierScheme())
	return has || err != nil
}

// Resolve returns the key, with its placeholders resolved.
func (k VerifyKey) Resolve() (key verifier.Key, err error) {
	switch k {
	case VerifyKey{Secret: k.Secret}:
		key = verifier.Key{Kind: verifier.Secret, Text: k.Secret}
	case VerifyKey{RawSecret: k.RawSecret}:
		key = verifier.Key{Kind: verifier.RawSecret, Text: k.RawSecret}
	case VerifyKey{PublicKey: k.PublicKey}:
		key = verifier.Key{Kind: verifier.PublicKey, Text: k.PublicKey}
	default:
		return key, errors.New("keys: one entry has several of secret, raw_secret and public_key: give each its own entry")
	}
	key.Text, err = setting.Resolve(string(key.Kind), key.Text)
	return key, err
}

// ServeHTTP answers every request that v guards, and passes any other on.
func (v *Verify) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if isAttempt(r) {
		return next.ServeHTTP(w, r) // a destination has invoked a named route; the webhook was verified before it was queued
	}
	placeholdersOf(r).Map(emptyUntilVerified)
	v.app.verifiers.linkNested()
	if redacted := v.redactForLog(r); redacted != nil {
		v.serveLogged(w, r, redacted, func(w http.ResponseWriter) error { return v.gate.Serve(w, r, next.ServeHTTP) })
		return nil
	}
	return v.gate.Serve(w, r, next.ServeHTTP)
}

// Cleanup removes the source from the console and the metrics, unless the next config has it too.
func (v *Verify) Cleanup() error {
	if v.gate.Stats != nil {
		v.gate.Stats.Close()
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Verify)(nil)
	_ leakcheck.Guard             = (*Verify)(nil)
	_ caddy.CleanerUpper          = (*Verify)(nil)
	_ caddyhttp.MiddlewareHandler = (*Verify)(nil)
)
