package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// inboundStartTLS runs inboundSite over TLS. Each transport that it makes has
// an HTTP/2 connection of its own.
func inboundStartTLS(t *testing.T) (in inbound, connect func() *http.Transport) {
	t.Helper()
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	in = inbound{testrig.NewMeasured(t), t, testrig.NewReceiver(t)}
	pair := in.WriteFile("site.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	site := strings.Replace(inboundSite(), "$SITE {", "https://127.0.0.1:$PORT {\ntls "+pair+" "+pair, 1)
	in.Start(inboundFill("{\nauto_https off\n}\n"+site, in.app.Addr))
	in.URL = "https://" + testrig.Addr(in.Port)
	return in, func() *http.Transport {
		transport := issuer.Client().Transport.(*http.Transport).Clone()
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP2(true)
		t.Cleanup(transport.CloseIdleConnections)
		return transport
	}
}

// postOver returns the status, or 0 if there was no answer.
func (in inbound) postOver(transport *http.Transport, body io.Reader, length int, header ...string) int {
	req, _ := http.NewRequestWithContext(in.t.Context(), http.MethodPost, in.URL+"/hook", body)
	req.ContentLength = int64(length)
	for ; len(header) > 0; header = header[2:] {
		if header[0] != "Connection" {
			req.Header.Set(header[0], header[1])
		}
	}
	res, err := transport.RoundTrip(req)
	if err != nil {
		return 0
	}
	_ = res.Body.Close()
	return res.StatusCode
}

func TestInboundStrangersCannotExhaustMemoryOverHTTP2(t *testing.T) {
	const clients, largest, capMiB = 1000, 5 << 20, 448
	junk := strings.Repeat("a", largest)
	in, connect := inboundStartTLS(t)
	honest := func(transport *http.Transport, id, body string) int {
		return in.postOver(transport, strings.NewReader(body), len(body), inboundSigned(id, body)...)
	}
	transports := make([]*http.Transport, clients)
	for i := range transports {
		transports[i] = connect()
		if status := in.postOver(transports[i], nil, 0); status != http.StatusBadRequest {
			t.Fatalf("an unsigned request got %d", status)
		}
	}
	before := in.PeakMiB()
	var strangers sync.WaitGroup
	for _, transport := range transports {
		strangers.Go(func() { in.postOver(transport, strings.NewReader(junk), largest, inboundSigned("forged", "")...) })
	}
	sender := connect()
	for i := range 20 {
		if status := honest(sender, fmt.Sprint("honest_", i), inboundBody); status != http.StatusOK {
			t.Errorf("a small honest webhook got %d", status)
		}
	}
	strangers.Wait()
	testrig.Eventually(t, "a large honest webhook to pass", func() bool { return honest(sender, "large", junk) == http.StatusOK })
	in.wantAppCount(21)
	peak := in.PeakMiB()
	t.Logf("peak resident memory: %d MiB, from %d MiB", peak, before)
	if peak > capMiB {
		t.Errorf("peak resident memory is %d MiB, want at most %d", peak, capMiB)
	}
}
