package verifier

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// presets is sorted by name. To add a provider, add its row here and a sample request to samples_test.go,
// and regenerate the table in the docs with "go test ./verifier -update".
var presets = []*preset{
	{name: "adyen", secret: "The HMAC key", retries: 30 * day, mechanism: adyenPayments,
		variant: hmacOf(HMAC{Header: "HmacSignature", Encoding: "base64", Key: "hex", Type: inBody("type")})},

	{name: "airtable", secret: "`macSecretBase64`", retries: day, acknowledge: http.StatusOK,
		mechanism: hmacOf(HMAC{Header: "X-Airtable-Content-MAC", Prefix: "hmac-sha256=", Key: "base64"})},

	{name: "basic", secret: "`user:password`", mechanism: basicAuth(Location{})},

	{name: "bitbucket", secret: "The webhook's secret",
		mechanism: hmacOf(HMAC{Header: "X-Hub-Signature", Prefix: "sha256=", ID: inHeader("X-Request-UUID"), Type: inHeader("X-Event-Key")})},

	{name: "box", secret: "The primary key, the secondary or both", renewsTime: true,
		mechanism: hmacOf(HMAC{Header: "Box-Signature-Primary", moreHeaders: []string{"Box-Signature-Secondary"}, Encoding: "base64",
			Signs: "{body}{timestamp}", Timestamp: inHeader("Box-Delivery-Timestamp"), TimeFormat: RFC3339, ID: inBody("id"), Type: inBody("trigger")})},

	{name: "calcom", secret: "The webhook's secret",
		mechanism: hmacOf(HMAC{Header: "X-Cal-Signature-256", Type: inBody("triggerEvent")})},

	{name: "calendly", secret: "The signing key", retries: day,
		mechanism: hmacOf(HMAC{Header: "Calendly-Webhook-Signature", Separator: ",", SignatureKey: "v1",
			Signs: "{timestamp}.{body}", Timestamp: inField("t"), Type: inBody("event")})},

	{name: "circleci", secret: "The secret token",
		mechanism: hmacOf(HMAC{Header: "Circleci-Signature", Separator: ",", SignatureKey: "v1", ID: inBody("id"), Type: inBody("type")})},

	{name: "coinbase", secret: "Coinbase Commerce's shared secret", retries: 3 * day, acknowledge: http.StatusOK,
		mechanism: hmacOf(HMAC{Header: "X-CC-Webhook-Signature", ID: inBody("event.id"), Type: inBody("event.type")})},

	{name: "discord", secret: "The application's public key, as `public_key`", needsReply: "interactions",
		retries: 10 * time.Minute, acknowledge: http.StatusNoContent, always401: true, signed: discordPing, mechanism: discord()},

	{name: "docusign", secret: "A Connect HMAC key", acknowledge: http.StatusOK, maxBody: 25 << 20,
		mechanism: hmacOf(HMAC{Header: "X-DocuSign-Signature-1", moreHeaders: numbered("X-DocuSign-Signature-", 2, 100), Encoding: "base64", Type: inBody("event")})},

	{name: "dropbox", secret: "The app secret", retries: 10 * time.Minute, acknowledge: http.StatusOK, unsigned: echoParameter(http.MethodGet, "challenge"),
		mechanism: hmacOf(HMAC{Header: "X-Dropbox-Signature"})},

	{name: "gitea", secret: "The webhook's secret", maxBody: 25 << 20,
		mechanism: hmacOf(HMAC{Header: "X-Gitea-Signature", ID: inHeader("X-Gitea-Delivery"), Type: inHeader("X-Gitea-Event")})},

	{name: "github", secret: "The webhook's secret", inFirstRelease: true, maxBody: 25 << 20,
		mechanism: hmacOf(HMAC{Header: "X-Hub-Signature-256", Prefix: "sha256=", ID: inHeader("X-GitHub-Delivery"), Type: inHeader("X-GitHub-Event")})},

	{name: "gitlab", secret: "The secret token", maxBody: 25 << 20,
		mechanism: tokenOf(Token{Header: "X-Gitlab-Token", ID: inHeader("Idempotency-Key"), Type: inBody("object_kind")})},

	{name: "hubspot", secret: "The app's client secret", retries: day,
		mechanism: hmacOf(HMAC{Header: "X-HubSpot-Signature-v3", Encoding: "base64", Signs: "{method}{url}{body}{timestamp}",
			rewriteURL: unescaper(":/?@!$'()*,;"), Timestamp: inHeader("X-HubSpot-Request-Timestamp"), TimeFormat: Milliseconds})},

	{name: "intercom", secret: "The app's client secret", unsigned: intercomProbe,
		mechanism: hmacOf(HMAC{Header: "X-Hub-Signature", Prefix: "sha1=", Hash: "sha1", ID: inBody("id"), Type: inBody("topic")})},

	{name: "lemonsqueezy", secret: "The signing secret", retries: 3 * time.Minute, acknowledge: http.StatusOK,
		mechanism: hmacOf(HMAC{Header: "X-Signature", Type: inBody("meta.event_name")})},

	{name: "line", secret: "The channel secret", acknowledge: http.StatusOK, signed: noEvents,
		mechanism: hmacOf(HMAC{Header: "X-Line-Signature", Encoding: "base64"})},

	{name: "linear", secret: "The signing secret", retries: 7*time.Hour + time.Minute, acknowledge: http.StatusOK,
		mechanism: hmacOf(HMAC{Header: "Linear-Signature", Timestamp: inBody("webhookTimestamp"), TimeFormat: Milliseconds,
			ID: inHeader("Linear-Delivery"), Type: inBody("type")})},

	{name: "mailgun", secret: "The webhook signing key", retries: 8 * time.Hour, acknowledge: http.StatusOK, maxBody: 32 << 20, mechanism: mailgun},

	{name: "meta", secret: "The app secret, and a `verify_token`", retries: 7 * day, acknowledge: http.StatusOK, unsigned: metaSubscribe, takesVerifyToken: true,
		mechanism: hmacOf(HMAC{Header: "X-Hub-Signature-256", Prefix: "sha256="})},

	{name: "msgraph", secret: "The subscription's `clientState`", retries: 4 * time.Hour,
		unsigned: echoParameter(http.MethodPost, "validationToken"), mechanism: msgraph},

	{name: "mux", secret: "The signing secret", retries: day,
		mechanism: hmacOf(HMAC{Header: "Mux-Signature", Separator: ",", SignatureKey: "v1",
			Signs: "{timestamp}.{body}", Timestamp: inField("t"), ID: inBody("id"), Type: inBody("type")})},

	{name: "netlify", secret: "The JWS secret token", mechanism: netlify},

	{name: "notion", secret: "The verification token", retries: day, acknowledge: http.StatusOK,
		unsigned: notionToken, signed: notionTokenAgain, keyFromHandshake: true,
		mechanism: hmacOf(HMAC{Header: "X-Notion-Signature", Prefix: "sha256=", ID: inBody("id"), Type: inBody("type")})},

	{name: "paddle", secret: "The destination's secret key, `pdl_ntfset_…`", inFirstRelease: true, renewsTime: true, acknowledge: http.StatusOK,
		mechanism: hmacOf(HMAC{Header: "Paddle-Signature", Separator: ";", SignatureKey: "h1",
			Signs: "{timestamp}:{body}", Timestamp: inField("ts"), ID: inBody("event_id"), Type: inBody("event_type")})},

	{name: "pagerduty", secret: "The subscription's secret", retries: 2 * day,
		mechanism: hmacOf(HMAC{Header: "X-PagerDuty-Signature", Separator: ",", SignatureKey: "v1", ID: inBody("event.id"), Type: inBody("event.event_type")})},

	{name: "paypal", secret: "None; `audience <webhook id>`", retries: 3 * day, mechanism: paypal},

	{name: "postmark", secret: "`user:password`, as in the webhook's URL", retries: 11 * time.Hour, acknowledge: http.StatusOK, maxBody: 50 << 20,
		mechanism: basicAuth(inBody("RecordType"))},

	{name: "pubsub", secret: "None; `audience <audience> <service account>`", retries: 7 * day, renewsTime: true, maxBody: 16 << 20, mechanism: pubsub},

	{name: "razorpay", secret: "The webhook's secret", retries: day,
		mechanism: hmacOf(HMAC{Header: "X-Razorpay-Signature", ID: inHeader("X-Razorpay-Event-Id"), Type: inBody("event")})},

	{name: "sendgrid", secret: "The verification key, as `public_key`", retries: day, mechanism: sendgrid()},

	{name: "sentry", secret: "The integration's client secret", needsReply: "UI components",
		mechanism: hmacOf(HMAC{Header: "Sentry-Hook-Signature", ID: inHeader("Request-ID"), Type: inHeader("Sentry-Hook-Resource")})},

	{name: "shopify", secret: "The app's client secret", inFirstRelease: true, always401: true,
		mechanism: hmacOf(HMAC{Header: "X-Shopify-Hmac-SHA256", Encoding: "base64", ID: inHeader("X-Shopify-Webhook-Id"), Type: inHeader("X-Shopify-Topic")}),
		variant:   hmacOf(HMAC{Header: "Shopify-Hmac-Sha256", Encoding: "base64", ID: inHeader("Shopify-Webhook-Id"), Type: inHeader("Shopify-Topic")})},

	{name: "slack", secret: "The app's signing secret", needsReply: "`url_verification`, commands and interactions",
		inFirstRelease: true, renewsTime: true, unsigned: slackCertificateCheck,
		mechanism: hmacOf(HMAC{Header: "X-Slack-Signature", Prefix: "v0=", Signs: "v0:{timestamp}:{body}",
			Timestamp: inHeader("X-Slack-Request-Timestamp"), ID: inBody("event_id"), Type: inBody("event.type")})},

	{name: "sns", secret: "None; `audience <topic ARN>…`", retries: time.Hour, signed: snsConfirm, mechanism: sns},

	{name: "square", secret: "The subscription's signature key", retries: 3 * day,
		mechanism: hmacOf(HMAC{Header: "X-Square-HmacSha256-Signature", Encoding: "base64", Signs: "{url}{body}", ID: inBody("event_id"), Type: inBody("type")})},

	{name: Standard, secret: "`whsec_…`, or `whpk_…` as `public_key`", inFirstRelease: true, renewsTime: true, mechanism: standardMechanism},

	{name: "stripe", secret: "The endpoint's signing secret, with its `whsec_`", inFirstRelease: true, renewsTime: true,
		mechanism: hmacOf(HMAC{Header: "Stripe-Signature", Separator: ",", SignatureKey: "v1",
			Signs: "{timestamp}.{body}", Timestamp: inField("t"), ID: inBody("id"), Type: inBody("type")})},

	{name: "telegram", secret: "The `secret_token` of `setWebhook`", needsReply: "bots that answer in the reply", retries: day,
		mechanism: tokenOf(Token{Header: "X-Telegram-Bot-Api-Secret-Token", ID: inBody("update_id")})},

	{name: "twilio", secret: "The auth token", needsReply: "calls and messages that expect TwiML", mechanism: twilio},

	{name: "twitch", secret: "The subscription's secret", signed: twitchChallenge,
		mechanism: hmacOf(HMAC{Header: "Twitch-Eventsub-Message-Signature", Prefix: "sha256=", Signs: "{id}{timestamp}{body}",
			Timestamp: inHeader("Twitch-Eventsub-Message-Timestamp"), TimeFormat: RFC3339,
			ID: inHeader("Twitch-Eventsub-Message-Id"), Type: inBody("subscription.type")})},

	{name: "typeform", secret: "The webhook's secret", retries: 10 * time.Hour,
		mechanism: hmacOf(HMAC{Header: "Typeform-Signature", Prefix: "sha256=", Encoding: "base64", ID: inBody("event_id"), Type: inBody("event_type")})},

	{name: "vercel", secret: "The webhook's secret, or the integration's", retries: day,
		mechanism: hmacOf(HMAC{Header: "X-Vercel-Signature", Hash: "sha1", ID: inBody("id"), Type: inBody("type")})},

	{name: "woocommerce", secret: "The webhook's secret", unsigned: woocommercePing,
		mechanism: hmacOf(HMAC{Header: "X-WC-Webhook-Signature", Encoding: "base64", Type: inHeader("X-WC-Webhook-Topic")})},

	{name: "workos", secret: "The endpoint's secret", retries: 3 * day, acknowledge: http.StatusOK,
		mechanism: hmacOf(HMAC{Header: "WorkOS-Signature", Separator: ",", SignatureKey: "v1", Signs: "{timestamp}.{body}",
			Timestamp: inField("t"), TimeFormat: Milliseconds, ID: inBody("id"), Type: inBody("event")})},

	{name: "xero", secret: "The webhook key", retries: day, acknowledge: http.StatusOK, always401: true, emptyRefusals: true, signed: noEvents,
		mechanism: hmacOf(HMAC{Header: "X-Xero-Signature", Encoding: "base64"})},

	{name: "zendesk", secret: "The signing secret",
		mechanism: hmacOf(HMAC{Header: "X-Zendesk-Webhook-Signature", Encoding: "base64", Signs: "{timestamp}{body}",
			Timestamp: inHeader("X-Zendesk-Webhook-Signature-Timestamp"), TimeFormat: RFC3339,
			ID: inHeader("X-Zendesk-Webhook-Invocation-Id"), Type: inBody("type")})},

	{name: "zoom", secret: "The secret token", retries: 85 * time.Minute, acknowledge: http.StatusOK, signed: zoomValidation,
		mechanism: hmacOf(HMAC{Header: "X-Zm-Signature", Prefix: "v0=", Signs: "v0:{timestamp}:{body}",
			Timestamp: inHeader("X-Zm-Request-Timestamp"), ID: inHeader("X-Zm-Request-Id"), Type: inBody("event")})},
}

// numbered returns prefix followed by each number from first to last.
func numbered(prefix string, first, last int) (names []string) {
	for n := first; n <= last; n++ {
		names = append(names, prefix+strconv.Itoa(n))
	}
	return names
}

// unescaper decodes the percent escapes of some characters, and leaves the others.
func unescaper(characters string) *strings.Replacer {
	var pairs []string
	for _, c := range characters {
		pairs = append(pairs, "%"+strings.ToUpper(strconv.FormatInt(int64(c), 16)), string(c))
	}
	return strings.NewReplacer(pairs...)
}
