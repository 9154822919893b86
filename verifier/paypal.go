package verifier

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"regexp"
	"time"
)

const paypalCertificate = "Paypal-Cert-Url"

var (
	paypalCertificateURL = regexp.MustCompile(`^https://api(-m)?(\.sandbox)?\.paypal\.com/v1/notifications/certs/[\w-]{1,128}$`)
	paypalSigner         = regexp.MustCompile(`^messageverificationcerts(\.[a-z]+)?\.paypal\.com$`)
	paypalWebhookID      = regexp.MustCompile(`^\w+$`)

	// paypalFormat reads the headers. Its template gives only the start of the signed text: in place of the
	// body, PayPal signs the webhook's id and the body's CRC-32, which verifyPayPal appends.
	paypalFormat = must(HMAC{Header: "Paypal-Transmission-Sig", Encoding: "base64", Signs: "{id}|{timestamp}|{body}",
		ID: inHeader("Paypal-Transmission-Id"), Timestamp: inHeader("Paypal-Transmission-Time"), TimeFormat: RFC3339}.format())
)

// paypal verifies PayPal's webhooks. The signed text includes the id of the receiver's webhook
// registration. The request does not contain that id, so it comes from Config.Audience.
var paypal = &mechanism{
	headers: paypalFormat.headers, covers: checksumOfBody, timeFormat: RFC3339, id: inBody("id"), eventType: inBody("event_type"),
	parseAudience: func(words []string) error {
		if len(words) != 1 || !paypalWebhookID.MatchString(words[0]) {
			return errors.New("audience <webhook id>, with the id that PayPal shows for this webhook")
		}
		return nil
	},
	read: readPayPal, verify: verifyPayPal,
}

func readPayPal(r Request) (envelope, *Refusal) {
	e, refusal := paypalFormat.read(r)
	if refusal != nil {
		return e, refusal
	}
	e.id = "" // the header's id names one transmission; the event's id is in the body
	url, refusal := required(r.Header, paypalCertificate)
	if refusal == nil && !paypalCertificateURL.MatchString(url) {
		refusal = refuse(UntrustedKey, "the paypal-cert-url header is not the URL of a certificate at PayPal")
	}
	return e, refusal
}

func verifyPayPal(ctx context.Context, p *Pending, body Body) (*Refusal, error) {
	checksum, provider := crc32.NewIEEE(), p.verifier.provider
	if _, err := io.Copy(checksum, body.Open()); err != nil {
		return nil, err
	}
	key, err := provider.key(ctx, p.request.Header.Get(paypalCertificate), "", p.now, provider.parsePayPalChain)
	if err != nil {
		return nil, err
	}
	p.envelope.before += fmt.Sprintf("%s|%d", p.verifier.audience[0], checksum.Sum32())
	digest := sha256.Sum256([]byte(p.envelope.before))
	if rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], p.envelope.signatures[0]) != nil {
		return refuse(SignatureMismatch, "the signature does not match: audience is not this webhook's id, or the request was changed on its way"), nil
	}
	return nil, nil
}

func (p *provider) parsePayPalChain(document []byte, now time.Time) (keySet, time.Time, error) {
	chain, keys, err := parseCertificates(document, now)
	if err != nil {
		return nil, time.Time{}, err
	}
	if !paypalSigner.MatchString(chain[0].Subject.CommonName) {
		return nil, time.Time{}, errors.New("the certificate is not the one with which PayPal signs messages")
	}
	options := x509.VerifyOptions{Roots: p.roots, Intermediates: x509.NewCertPool(), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err = chain[0].Verify(options)
	return keys, chain[0].NotAfter, err
}
