package verifier

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	testURL        = "https://shop.example/hook?from=a"
	testTopic      = "arn:aws:sns:eu-west-1:123456789012:orders"
	testAccount    = "push@shop.iam.gserviceaccount.com"
	testSNSCert    = "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-1.pem"
	testPayPalCert = "https://api.paypal.com/v1/notifications/certs/CERT-1"
)

var (
	b64   = base64.StdEncoding.EncodeToString
	b64u  = base64.RawURLEncoding.EncodeToString
	toHex = hex.EncodeToString

	// rsaKeys has the providers' key under "right", and others.
	rsaKeys = map[string]*rsa.PrivateKey{"right": newRSAKey(), "wrong": newRSAKey(), "authority": newRSAKey()}

	testAuthority = certify("authority", "authority", nil, 100*day)
)

func newRSAKey() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 1024)) }

// certify returns a certificate for a key that is valid for a time around testTime.
// Without an issuer it signs itself.
func certify(name, key string, issuer *x509.Certificate, around time.Duration) *x509.Certificate {
	c := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, NotBefore: testTime.Add(-around), NotAfter: testTime.Add(around),
		IsCA: issuer == nil, BasicConstraintsValid: true}
	signer := rsaKeys["authority"]
	if issuer == nil {
		issuer, signer = c, rsaKeys[key]
	}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, c, issuer, &rsaKeys[key].PublicKey, signer))))
}

func pemOf(c *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
}

func jwksOf(id, key string) string {
	return fmt.Sprintf(`{"keys":[{"kty":"RSA","kid":%q,"e":"AQAB","n":%q}]}`, id, b64u(rsaKeys[key].N.Bytes()))
}

// A fakeWeb is a transport that dials nothing. It gives its pages, and 404 for the rest.
type fakeWeb struct {
	mu    sync.Mutex
	pages map[string]string
	// status replaces 200.
	status  int
	fetched []string
}

func (w *fakeWeb) RoundTrip(r *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fetched = append(w.fetched, r.URL.String())
	page, found := w.pages[r.URL.String()]
	res := &http.Response{StatusCode: cmp.Or(w.status, http.StatusOK), Body: io.NopCloser(strings.NewReader(page)),
		Header: http.Header{"Location": {"https://elsewhere.invalid/"}}}
	if !found {
		res.StatusCode = http.StatusNotFound
	}
	return res, nil
}

var testPages = sync.OnceValue(func() [3]string {
	return [3]string{pemOf(certify("sns.amazonaws.com", "right", testAuthority, 50*day)),
		pemOf(certify("messageverificationcerts.paypal.com", "right", testAuthority, 50*day)), jwksOf("k1", "right")}
})

// A sender makes requests as its provider's documentation says, without this package's signing.
type sender struct {
	sample
	name string
	// key is "right" or "wrong".
	key string
	web *fakeWeb
	// audience replaces the receiver's, for a message to another customer.
	audience string
}

func newSender(name, key string) *sender {
	pages := testPages()
	return &sender{sample: samples[name], name: name, key: key,
		web: &fakeWeb{pages: map[string]string{testSNSCert: pages[0], testPayPalCert: pages[1], googleKeys: pages[2]}}}
}

func eachSender(t *testing.T, test func(*testing.T, *sender)) {
	for _, name := range Schemes() {
		t.Run(name, func(t *testing.T) {
			if samples[name].sign == nil {
				t.Fatal("there is no sample")
			}
			test(t, newSender(name, "right"))
		})
	}
}

// secret is short, as people's are. Its text is neither hex nor base64.
func (s *sender) secret() string { return "user:" + s.key + "!" }

func (s *sender) config() Config {
	c := Config{Scheme: s.name, Keys: []Key{{Secret, s.secret()}}, Transport: s.web, Roots: x509.NewCertPool()}
	c.Roots.AddCert(testAuthority)
	if s.configure != nil {
		s.configure(s, &c)
	}
	return c
}

func (s *sender) verifier() *Verifier { return must(New(s.config())) }

func (s *sender) mac(hash crypto.Hash, parts ...string) []byte {
	state := hmac.New(hash.New, []byte(s.secret()))
	state.Write([]byte(strings.Join(parts, "")))
	return state.Sum(nil)
}

func (s *sender) hex(parts ...string) string { return toHex(s.mac(crypto.SHA256, parts...)) }
func (s *sender) b64(parts ...string) string { return b64(s.mac(crypto.SHA256, parts...)) }

func (s *sender) rsa(hash crypto.Hash, text string) []byte {
	state := hash.New()
	state.Write([]byte(text))
	return must(rsa.SignPKCS1v15(nil, rsaKeys[s.key], hash, state.Sum(nil)))
}

func (s *sender) ed25519() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(digestOf(s.key))
}

func (s *sender) ecdsa() *ecdsa.PrivateKey {
	return must(ecdsa.ParseRawPrivateKey(elliptic.P256(), digestOf(s.key)))
}

func digestOf(text string) []byte {
	digest := sha256.Sum256([]byte(text))
	return digest[:]
}

// A sent is one request.
type sent struct {
	Request
	body string
	id   string
	at   time.Time
}

func (r *sent) set(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		r.Header.Set(pair[0], pair[1])
	}
}

func (r *sent) seconds() string { return fmt.Sprint(r.at.Unix()) }
func (r *sent) millis() string  { return fmt.Sprint(r.at.UnixMilli()) }
func (r *sent) date() string    { return r.at.In(time.FixedZone("", -7*3600)).Format(time.RFC3339Nano) }

func (s *sender) send(id string, at time.Time) *sent { return s.sendBody(id, at, s.body) }

func (s *sender) sendBody(id string, at time.Time, body string) *sent {
	r := &sent{Request: Request{Method: http.MethodPost, URL: testURL, Header: http.Header{"Content-Type": {"application/json"}}}, id: id, at: at}
	r.body = strings.NewReplacer("$ID", id, "$MS", r.millis()).Replace(body)
	s.sign(s, r)
	return r
}

// receive does what the gateway does, and gives "accepted", "handshake", "unavailable" or the reason for a refusal.
func receive(v *Verifier, r *sent, now time.Time) (outcome string, verified Verified, reply *Reply) {
	var err error
	p, refusal := v.CheckRequest(r.Request, now)
	if refusal == nil {
		verified, refusal, err = p.VerifyBody(context.Background(), memoryBody(slices.Collect(slices.Chunk([]byte(r.body), 1<<20))), now)
	}
	if refusal != nil {
		var failed *Refusal
		reply, failed = v.AnswerUnsigned(r.Request, []byte(r.body))
		refusal = cmp.Or(failed, refusal)
	} else if err == nil {
		reply, err = verified.AnswerHandshake(context.Background())
	}
	switch {
	case err != nil:
		return "unavailable", verified, nil
	case reply != nil:
		return "handshake", verified, reply
	case refusal != nil:
		return string(refusal.Reason), verified, nil
	}
	return "accepted", verified, nil
}

func outcomeOf(v *Verifier, r *sent, now time.Time) string {
	outcome, _, _ := receive(v, r, now)
	return outcome
}

func accept(t *testing.T, v *Verifier, r *sent, now time.Time) Verified {
	t.Helper()
	outcome, verified, _ := receive(v, r, now)
	if outcome != "accepted" {
		t.Fatalf("%s: %+v", outcome, r)
	}
	return verified
}
