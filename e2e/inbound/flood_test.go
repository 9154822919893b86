package inbound

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const inboundBareProxy = "$SITE {\nreverse_proxy $APP\n}"

// A floodTarget is a node whose memory is measured. The app behind it counts bodies and discards them.
type floodTarget struct {
	*testrig.Caddy
	t *testing.T
	// connect returns a transport with a connection of its own.
	connect func() *http.Transport
	// requests and bytes are what the app got.
	requests, bytes atomic.Int64
}

// startFloodTarget serves site over plain HTTP/1.1, or over HTTP/2 with TLS.
func startFloodTarget(t *testing.T, site string, overHTTP2 bool) *floodTarget {
	t.Helper()
	f := &floodTarget{Caddy: testrig.NewMeasured(t), t: t}
	app := httptest.NewTLSServer(nil) // only for its certificate, and a client that trusts it
	app.Close()
	trusting := app.Client().Transport.(*http.Transport)
	if overHTTP2 {
		key, err := x509.MarshalPKCS8PrivateKey(app.TLS.Certificates[0].PrivateKey)
		if err != nil {
			t.Fatal(err)
		}
		pair := f.WriteFile("site.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: app.Certificate().Raw}))+
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		site = "{\nauto_https off\n}\n" + strings.Replace(site, "$SITE {", "https://127.0.0.1:$PORT {\ntls "+pair+" "+pair, 1)
		f.URL = "https://" + testrig.Addr(f.Port)
	}
	f.connect = func() *http.Transport {
		transport := trusting.Clone()
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP1(!overHTTP2)
		transport.Protocols.SetHTTP2(overHTTP2)
		t.Cleanup(transport.CloseIdleConnections)
		return transport
	}
	app = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		f.requests.Add(1)
		f.bytes.Add(n)
	}))
	t.Cleanup(app.Close)
	// In a flood on a busy machine, connecting to the app can take longer than Caddy's default of 3 s.
	site = strings.Replace(site, "reverse_proxy $APP", "reverse_proxy $APP {\ntransport http {\ndial_timeout 5m\n}\n}", 1)
	f.Start(inboundFill(site, app.Listener.Addr().String()))
	return f
}

// post returns the status, or 0 if there was no answer.
func (f *floodTarget) post(ctx context.Context, over *http.Transport, body io.Reader, length int, header ...string) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, f.URL+"/hook", body)
	req.ContentLength = int64(length)
	for ; len(header) > 0; header = header[2:] {
		if header[0] != "Connection" {
			req.Header.Set(header[0], header[1])
		}
	}
	res, err := over.RoundTrip(req)
	if err != nil {
		return 0
	}
	_ = res.Body.Close()
	return res.StatusCode
}

// onRead is an empty body that calls a function when it is reached.
type onRead func()

func (f onRead) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

// flood has 1,000 clients with forged signatures each announce a body of the largest
// size allowed, and send the first sent bytes of it. Meanwhile it sends correctly signed
// webhooks, which must get 200. It returns the node's peak memory.
func (f *floodTarget) flood(sent int) (peakMiB int) {
	const strangers, largest = 1000, 5 << 20
	large := strings.Repeat("a", largest)
	// All connect first: on a busy machine, a handshake during the flood outlasts Caddy's own timeout.
	transports := make([]*http.Transport, strangers+1)
	for i := range transports {
		transports[i] = f.connect()
		if f.post(f.t.Context(), transports[i], nil, 0) == 0 {
			f.t.Fatal("a client could not connect")
		}
	}
	ctx, hangUp := context.WithCancel(f.t.Context())
	defer hangUp()
	var flooding, sending sync.WaitGroup
	for _, transport := range transports[:strangers] {
		sending.Add(1)
		hasSent := sync.OnceFunc(sending.Done)
		flooding.Go(func() {
			defer hasSent()
			body := io.Reader(strings.NewReader(large[:sent]))
			if sent < largest {
				body = io.MultiReader(body, onRead(func() { hasSent(); <-ctx.Done() }))
			}
			f.post(ctx, transport, body, largest, inboundSigned("forged", "")...)
		})
	}
	sender := transports[strangers]
	sendHonestly := func(when string) {
		for id, body := range map[string]string{"small " + when: inboundBody, "large " + when: large} {
			if status := f.post(ctx, sender, strings.NewReader(body), len(body), inboundSigned(id, body)...); status != http.StatusOK {
				f.t.Errorf("the honest webhook %q got %d", id, status)
			}
		}
	}
	sendHonestly("as the flood begins")
	sending.Wait()
	sendHonestly("when all has been sent")
	hangUp()
	flooding.Wait()
	return f.PeakMiB()
}

func TestInboundStrangersCannotExhaustMemory(t *testing.T) {
	const allowanceMiB = 128
	for name, c := range map[string]struct {
		sent      int
		overHTTP2 bool
	}{
		"dripping": {sent: 100},
		// Together these hold four times the allowance, for as long as they like.
		"stalling part of the way": {sent: 512 << 10},
		"sending the largest body": {sent: 5 << 20},
		"sending it over HTTP2":    {sent: 5 << 20, overHTTP2: true},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := startFloodTarget(t, inboundBareProxy, c.overHTTP2)
			bare := proxy.flood(c.sent)
			proxy.Kill()
			gateway := startFloodTarget(t, inboundSite("tolerance 1h"), c.overHTTP2)
			peak := gateway.flood(c.sent)
			t.Logf("peak resident memory: %d MiB, and %d MiB for a bare proxy", peak, bare)
			if peak > bare+allowanceMiB || gateway.requests.Load() != 4 {
				t.Errorf("the app got %d requests, want 4, in at most %d MiB", gateway.requests.Load(), bare+allowanceMiB)
			}
		})
	}
}

// Every body is half sent before any goes on, as when they come over slow links.
func TestInboundLargeBodiesThatArriveTogetherAllPass(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ senders, size int }{{12, 24 << 20}, {200, 1 << 20}} {
		f := startFloodTarget(t, inboundSite("scheme github"), false)
		before, body := f.PeakMiB(), strings.Repeat("a", c.size)
		signature := inboundSignedAs(t, "github", testrig.Secret, "", body)[2:]
		var senders, halfSent sync.WaitGroup
		halfSent.Add(c.senders)
		for i := range c.senders {
			senders.Go(func() {
				reached := sync.OnceFunc(halfSent.Done)
				defer reached()
				halves := io.MultiReader(strings.NewReader(body[:c.size/2]), onRead(func() { reached(); halfSent.Wait() }), strings.NewReader(body[c.size/2:]))
				header := append([]string{"X-GitHub-Delivery", fmt.Sprint(i)}, signature...)
				if status := f.post(t.Context(), f.connect(), halves, c.size, header...); status != http.StatusOK {
					t.Errorf("one of %d bodies of %d MiB got %d", c.senders, c.size>>20, status)
				}
			})
		}
		senders.Wait()
		if grown := f.PeakMiB() - before; grown > 128 || f.bytes.Load() != int64(c.senders*c.size) {
			t.Errorf("%d bodies of %d MiB took %d MiB, and the app got %d bytes", c.senders, c.size>>20, grown, f.bytes.Load())
		}
	}
}

func TestInboundSaysWhenItCannotSpool(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, inboundSite("max_body 64MiB"), "TMPDIR=/no/such/folder")
	inMemory := strings.Repeat("a", 32<<20)
	in.postTo("/hook", inMemory, inboundSigned("msg_1", inMemory)...).Want(200)
	wire := in.open("/hook", append(inboundSigned("msg_2", ""), "Content-Length", fmt.Sprint(64<<20))...)
	in.wantProblem(wire.send(inMemory+inMemory[:32<<10]).answer(), 503, "spool_unavailable")
	in.WaitLog("spool_unavailable", "/no/such/folder")
}

// http2Limits returns what a server lets an HTTP/2 connection send.
func http2Limits(t *testing.T, site string) (limits []string) {
	t.Helper()
	conn, err := net.Dial("tcp", testrig.Addr(inboundStart(t, "{\nservers {\nprotocols h1 h2c\n}\n}\n"+site).Port))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testrig.Patience))
	frames := http2.NewFramer(conn, conn)
	_, _ = io.WriteString(conn, http2.ClientPreface)
	_ = frames.WriteSettings()
	for {
		switch frame, err := frames.ReadFrame(); frame := frame.(type) {
		case *http2.SettingsFrame:
			for i := range frame.NumSettings() {
				limits = append(limits, frame.Setting(i).String())
			}
		case *http2.WindowUpdateFrame:
			return append(limits, fmt.Sprint("a connection window larger by ", frame.Increment))
		default:
			t.Fatalf("got %v: %v", frame, err)
		}
	}
}

func TestInboundLeavesHTTP2AsCaddyHasIt(t *testing.T) {
	t.Parallel()
	if got, want := fmt.Sprint(http2Limits(t, inboundSite())), fmt.Sprint(http2Limits(t, inboundBareProxy)); got != want {
		t.Errorf("with a verifier the limits are %s, and without one %s", got, want)
	}
}
