package verifier

import (
	"context"
	"crypto"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
)

const snsConfirmation = "SubscriptionConfirmation"

var (
	snsTopic           = regexp.MustCompile(`^arn:aws(-cn|-us-gov)?:sns:([a-z]+(?:-[a-z]+)+-\d+):\d{12}:[\w.-]{1,256}$`)
	snsCertificatePath = regexp.MustCompile(`^[\w-]{1,128}\.pem$`)

	// snsSignedFields lists the fields in the order in which they are signed. A field that a message lacks is
	// left out of the signed text.
	snsSignedFields = []string{"Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"}
	snsTypes        = []string{"Notification", snsConfirmation, "UnsubscribeConfirmation"}
	snsHashes       = map[string]crypto.Hash{"1": crypto.SHA1, "2": crypto.SHA256}
)

// sns verifies Amazon SNS's messages. SNS signs some fields of a JSON body, among them the topic.
var sns = &mechanism{
	headers: []string{"X-Amz-Sns-Message-Type"}, covers: someFields, timeFormat: RFC3339, signsID: true, signsType: true,
	parseAudience: func(topics []string) error {
		if len(topics) == 0 || slices.ContainsFunc(topics, func(topic string) bool { return !snsTopic.MatchString(topic) }) {
			return errors.New("audience <topic ARN>, as in audience arn:aws:sns:eu-west-1:123456789012:orders")
		}
		return nil
	},
	verify: verifySNS,
}

// snsOrigin returns the origin of SNS in the region of a configured topic, with a trailing slash. A
// pattern that matched all regions could also match the host name of an attacker's S3 bucket.
func snsOrigin(topic string) string {
	parts := snsTopic.FindStringSubmatch(topic)
	if parts[1] == "-cn" {
		return "https://sns." + parts[2] + ".amazonaws.com.cn/"
	}
	return "https://sns." + parts[2] + ".amazonaws.com/"
}

// An snsMessage has a value for each field that was given and is not null.
type snsMessage map[string]string

func (m snsMessage) rule() jsonRule {
	fields := jsonFields{}
	for _, name := range append([]string{"Signature", "SignatureVersion", "SigningCertURL"}, snsSignedFields...) {
		fields[name] = func(j *strictJSON) error {
			var value *string
			err := j.decoder.Decode(&value)
			if value != nil {
				m[name] = *value
			}
			return err
		}
	}
	return jsonObject(fields)
}

// digest returns the hash of the signed text, or nil if that text could be split into fields in another
// way. Line breaks separate the fields, so only Message, which is the first, may contain one.
func (m snsMessage) digest(hash crypto.Hash) []byte {
	state := hash.New()
	for _, name := range snsSignedFields {
		value, given := m[name]
		if name != "Message" && strings.Contains(value, "\n") {
			return nil
		}
		if given {
			for _, text := range []string{name, "\n", value, "\n"} {
				_, _ = io.WriteString(state, text) // a hash takes every write
			}
		}
	}
	return state.Sum(nil)
}

func verifySNS(ctx context.Context, p *Pending, body Body) (*Refusal, error) {
	const form = "a signed message of SNS; raw message delivery must be off"
	if refusal := requireType(p.request.Header, "text/plain", "application/json"); refusal != nil {
		return refusal, nil
	}
	m := snsMessage{}
	var digest []byte
	refusal, err := parseStrictJSON(ctx, body, form, func(j *strictJSON) error {
		err := m.rule()(j)
		if hash, known := snsHashes[m["SignatureVersion"]]; known {
			digest = m.digest(hash)
		}
		delete(m, "Message") // it may be large, and must not stay in memory while a key is fetched
		return err
	})
	if refusal != nil || err != nil {
		return refusal, err
	}
	signature, err := base64.StdEncoding.DecodeString(m["Signature"])
	if err != nil || len(signature) == 0 || digest == nil || m["MessageId"] == "" || !slices.Contains(snsTypes, m["Type"]) {
		return refuse(MalformedBody, "the body is not %s", form), nil
	}
	if refusal := p.precheckSNS(m); refusal != nil {
		return refusal, nil
	}
	key, err := p.verifier.provider.key(ctx, m["SigningCertURL"], "", p.now, parseSNSCertificate)
	if err != nil {
		return nil, err
	}
	p.envelope.id, p.envelope.eventType = m["MessageId"], m["Type"]
	return mismatchUnless(rsa.VerifyPKCS1v15(key, snsHashes[m["SignatureVersion"]], digest, signature) == nil, nil)
}

// precheckSNS makes the checks that need no key, so that a request which fails them causes no fetch.
func (p *Pending) precheckSNS(m snsMessage) *Refusal {
	if !slices.Contains(p.verifier.audience, m["TopicArn"]) {
		return refuse(WrongAudience, "the message is from a topic that audience does not name")
	}
	origin := snsOrigin(m["TopicArn"])
	if path, ok := strings.CutPrefix(m["SigningCertURL"], origin); !ok || !snsCertificatePath.MatchString(path) {
		return refuse(UntrustedKey, "SigningCertURL is not a certificate at %s", origin)
	}
	if m["Type"] == snsConfirmation && !strings.HasPrefix(m["SubscribeURL"], origin) {
		return refuse(MalformedBody, "SubscribeURL is not at %s", origin)
	}
	if refusal := p.envelope.setTimeFromBody(m["Timestamp"], RFC3339); refusal != nil {
		return refusal
	}
	return p.CheckTime(p.now)
}

// parseSNSCertificate checks no chain of authorities. The certificate is trusted because it was fetched
// from SNS's own host over HTTPS.
func parseSNSCertificate(document []byte, now time.Time) (keySet, time.Time, error) {
	chain, keys, err := parseCertificates(document, now)
	if err != nil {
		return nil, time.Time{}, err
	}
	return keys, chain[0].NotAfter, nil
}

// snsConfirm confirms a subscription. verifySNS has checked its topic and its URL.
func snsConfirm(ctx context.Context, v Verified) (*Reply, error) {
	if v.EventType != snsConfirmation {
		return nil, nil
	}
	if _, err := v.scheme.provider.get(ctx, v.at("SubscribeURL").text()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProviderUnavailable, err)
	}
	return okIf(true), nil
}
