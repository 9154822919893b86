package client

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func ownTLS(ca *testrig.Authority, client string) outbound.TLS {
	id := ca.Issue(client)
	return outbound.TLS{CACertificate: ca.Certificate, ClientCertificate: id.Certificate, ClientKey: id.Key}
}

func ownOAuth(tokenURL, client string) outbound.OAuth {
	return outbound.OAuth{TokenURL: tokenURL, ClientID: client, ClientSecret: testrig.ClientSecret(client)}
}

func endpointWith(url string, t outbound.TLS, o outbound.OAuth) *outbound.Endpoint {
	e := endpoint(outbound.Declared, url)
	e.ID, e.Secrets.TLS, e.Secrets.OAuth = timeid.New(), t, o
	return e
}

// whoami answers with the caller's certificate and token, the latter in upper case so that it is not hidden.
var whoami = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%s, %s", testrig.ClientName(r), strings.ToUpper(r.Header.Get("Authorization")))
})

func wantResponse(t *testing.T, c *Client, e *outbound.Endpoint, want string) {
	t.Helper()
	if got := c.Send(t.Context(), e, "id", payload); string(got.Response) != want {
		t.Errorf("got %q, want %q", got.Response, want)
	}
}

func TestATokenServerMayBePublicWhileTheReceiverMayNot(t *testing.T) {
	public, private, issuer := testrig.NewAuthority(t, "public"), testrig.NewAuthority(t, "private"), new(testrig.Issuer)
	c := trustingClient(t, public.Pool(), nil)
	for i, ca := range []*testrig.Authority{public, private} {
		tokenURL := ca.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if testrig.ClientName(r) == "ann" && r.PostFormValue("scope") == "a b" && r.URL.RawQuery == "for=Jos%C3%A9" {
				issuer.ServeHTTP(w, r)
			}
		})).URL + "?for=José"
		e := endpointWith(private.Serve(whoami).URL, ownTLS(private, "ann"), ownOAuth(tokenURL, "ann"))
		e.Secrets.OAuth.Scopes, e.Secrets.Basic, e.Secrets.Headers = []string{"a", "b"}, []byte("a:b"), map[string]string{"authorization": "x"}
		wantResponse(t, c, e, fmt.Sprint("ann, BEARER ANN-TOKEN-", i+1))
	}
	if got := c.Send(t.Context(), endpointWith(public.Serve(whoami).URL, ownTLS(private, "ann"), outbound.OAuth{}), "id", payload); got.Cause != httpresult.CauseTLS {
		t.Errorf("an endpoint with its own CA trusted another: %+v", got)
	}
}

func TestAClientCertificateIsShownWhenARenegotiationAsksForIt(t *testing.T) {
	ca := testrig.NewAuthority(t, "ca")
	wantResponse(t, newClient(t, nil), endpointWith(renegotiatingServer(t, ca), ownTLS(ca, "ann"), outbound.OAuth{}), "8 bytes from ann")
}

func TestARefusedClientCertificateIsNamed(t *testing.T) {
	ca, other := testrig.NewAuthority(t, "ca"), testrig.NewAuthority(t, "other")
	stranger := ownTLS(other, "ann")
	stranger.CACertificate = ca.Certificate
	for _, protocol := range []string{"h2", "http/1.1"} {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			server := ca.Serve(whoami, func(s *httptest.Server) {
				s.TLS.ClientAuth, s.TLS.ClientCAs, s.TLS.MaxVersion, s.TLS.NextProtos = tls.RequireAndVerifyClientCert, ca.Pool(), version, []string{protocol}
			})
			for _, own := range []outbound.TLS{{CACertificate: ca.Certificate}, stranger} {
				got := newClient(t, nil).Send(t.Context(), endpointWith(server.URL, own, outbound.OAuth{}), "id", payload)
				if got.Cause != httpresult.CauseTLS && (version == tls.VersionTLS12 || !strings.Contains(string(got.Response), "asked for a client certificate")) {
					t.Errorf("%s on %s: got %q, %s", protocol, tls.VersionName(version), got.Cause, got.Response)
				}
			}
		}
	}
}

func TestEachFailureToGetATokenIsNamedAndNothingIsSent(t *testing.T) {
	receiver, elsewhere := testrig.NewReceiver(t), testrig.NewReceiver(t)
	answering := func(status int, body string) string {
		return testrig.NewReceiver(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}).URL
	}
	for tokenURL, words := range map[string]string{
		testrig.NewReceiver(t, new(testrig.Issuer).ServeHTTP).URL:                     "answered HTTP 401 (invalid_client)",
		testrig.NewReceiver(t, testrig.Status(307, "Location", elsewhere.URL)).URL:    "Redirects are not followed",
		answering(400, `{"error":"hunter2"}`):                                         "answered HTTP 400. ",
		answering(200, `<html>hunter2`):                                               "without a usable access_token",
		answering(200, `{}`):                                                          "without a usable access_token",
		answering(200, `{"access_token":"a\r\nX: y"}`):                                "without a usable access_token",
		answering(200, `{"access_token":"`+strings.Repeat("a", maxTokenBytes+1)+`"}`): "without a usable access_token",
		"http://" + testrig.Addr(testrig.Port(t)):                                     "nothing listens",
		testrig.NewAuthority(t, "unknown").Serve(whoami).URL:                          "not from a trusted authority",
		rawServer(t, say("", "")):                                                     "no answer within 200ms",
		rawServer(t, say("HTTP/1.1 200 x\r\nContent-Length: 99\r\n\r\n{", "")):        "no answer within 200ms",
	} {
		e, hangs := endpointWith(receiver.URL, outbound.TLS{}, outbound.OAuth{TokenURL: tokenURL, ClientID: "ann", ClientSecret: "hunter2"}), strings.Contains(words, "200ms")
		if hangs {
			e.Timeout = 200 * time.Millisecond
		}
		got := newClient(t, nil).Send(t.Context(), e, "id", payload)
		if text := string(got.Response); got.Cause != httpresult.CauseOAuth || !strings.Contains(text, words) || strings.Contains(text, "hunter2") || got.Verdict().TimedOut != hangs {
			t.Errorf("got %q, %q and %+v, want %q", got.Cause, text, got.Verdict(), words)
		}
	}
	if receiver.Count()+elsewhere.Count() != 0 {
		t.Errorf("the receiver got %d requests, and the redirect's target %d", receiver.Count(), elsewhere.Count())
	}
}

// The dialer only records, and the proxy only records.
func TestATokenURLPassesTheGuardWhenItIsDialled(t *testing.T) {
	direct, dialled := recordingClient(standInResolver(func() netip.Addr { return netip.MustParseAddr("10.0.0.1") }))
	proxied, proxy, _ := proxiedClient(t, "10.0.0.1")
	for _, c := range []*Client{direct, proxied} {
		for _, tokenURL := range []string{"https://tokens.example./", "https://10.0.0.1/", "http://tokens.example./"} {
			e := endpointWith("https://11.0.0.1/", outbound.TLS{}, ownOAuth(tokenURL, "ann"))
			if e.Kind = outbound.Customer; c == proxied {
				c.names.results.Add("11.0.0.1", lookupResult{expires: time.Now().Add(time.Hour)})
			}
			if got := c.Send(t.Context(), e, "id", payload); got.Cause != httpresult.CauseOAuth || !strings.Contains(string(got.Response), "Not sent") {
				t.Errorf("%s: got %q, %s", tokenURL, got.Cause, got.Response)
			}
		}
	}
	own := endpointWith("https://receiver.example./", ownTLS(testrig.NewAuthority(t, "ca"), "ann"), outbound.OAuth{})
	own.Kind = outbound.Customer
	if got := direct.Send(t.Context(), own, "id", payload); got.Cause != httpresult.CauseBlocked {
		t.Errorf("an endpoint's own pool is not guarded: %q, %s", got.Cause, got.Response)
	}
	if len(dialled()) != 0 || proxy.Count() != 0 {
		t.Errorf("would have dialled %v, and the proxy got %d requests", dialled(), proxy.Count())
	}
}

func TestOwnAccessWorksThroughAProxyThatIsShownNoneOfIt(t *testing.T) {
	system, private := testrig.NewAuthority(t, "system"), testrig.NewAuthority(t, "private")
	var tunnels atomic.Int32
	tunnel := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tunnels.Add(1); testrig.ClientName(r) != "" || r.Header.Get("Authorization") != "" {
			t.Errorf("the proxy was shown %q and %v", testrig.ClientName(r), r.Header)
		}
		testrig.Tunnel(w, r)
	})
	const untrusted = "No OAuth token: the token URL could not be called. No connection: the sender could not reach its own proxy. Nothing is wrong on your side."
	for proxy, failure := range map[string]string{testrig.NewReceiver(t, tunnel).URL: "", system.Serve(tunnel).URL: "", private.Serve(tunnel).URL: untrusted} {
		c := trustingClient(t, system.Pool(), func(s *outbound.Settings) { s.EgressProxy, _ = url.Parse(proxy) })
		e := endpointWith(private.Serve(whoami).URL, ownTLS(private, "ann"), ownOAuth(private.Serve(new(testrig.Issuer)).URL, "ann"))
		wantResponse(t, c, e, cmp.Or(failure, "ann, BEARER ANN-TOKEN-1"))
	}
	if tunnels.Load() != 4 {
		t.Errorf("%d tunnels, want one to the token server and one to the receiver through each trusted proxy", tunnels.Load())
	}
}

func TestAnEndpointsTimeoutCoversItsHandshakeToo(t *testing.T) {
	ca := testrig.NewAuthority(t, "ca")
	server := ca.Serve(whoami, func(s *httptest.Server) {
		s.TLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
			time.Sleep(20 * time.Millisecond)
			return nil, nil
		}
	})
	c := trustingClient(t, ca.Pool(), func(s *outbound.Settings) { s.Timeout = time.Millisecond })
	e := endpointWith(server.URL, outbound.TLS{}, outbound.OAuth{})
	if got := c.Send(t.Context(), e, "id", payload); got.Cause != httpresult.CauseTimeout {
		t.Errorf("without one of its own: %+v", got)
	}
	e.Timeout = outbound.MaxTimeout
	wantResponse(t, c, e, ", ")
}

func TestConnectionsAndTokensEndWithTheirSettings(t *testing.T) {
	var open atomic.Int32
	ca := testrig.NewAuthority(t, "ca")
	server := ca.Serve(whoami, func(s *httptest.Server) {
		s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
		}
	})
	c, e := newClient(t, nil), endpointWith(server.URL, ownTLS(ca, "ann"), ownOAuth(ca.Serve(new(testrig.Issuer)).URL, "ann"))
	wantResponse(t, c, e, "ann, BEARER ANN-TOKEN-1")
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { e.Description = "no matter" }, "ann, BEARER ANN-TOKEN-1"},
		{func() { e.Secrets.TLS = ownTLS(ca, "bob") }, "bob, BEARER ANN-TOKEN-2"},
		{func() { e.Secrets.OAuth.Scopes = []string{"more"} }, "bob, BEARER ANN-TOKEN-3"},
		{func() { e.URL += "/moved" }, "bob, BEARER ANN-TOKEN-4"},
		{func() { c.Forget(e.ID) }, "bob, BEARER ANN-TOKEN-5"},
	} {
		step.change()
		wantResponse(t, c, e, step.want)
	}
	c.Forget(e.ID)
	began := time.Now()
	testrig.Eventually(t, "the connections to close", func() bool { return open.Load() == 0 })
	if time.Since(began) > idleTimeout/2 {
		t.Error("only their idle timeout closed them")
	}
}

func TestAccessesAreBoundedInNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, nil)
		use := func(id outbound.ID) {
			if _, err := c.ownTransports.get(&outbound.Endpoint{ID: id}, c.newEndpointTransport); err != nil {
				t.Fatal(err)
			}
		}
		for id := range outbound.ID(maxEndpointTransports + 10) {
			use(id)
		}
		if n := c.ownTransports.byEndpoint.Len(); n != maxEndpointTransports {
			t.Errorf("%d are kept", n)
		}
		time.Sleep(endpointTransportTTL - 1)
		use(100)
		time.Sleep(time.Nanosecond)
		if synctest.Wait(); c.ownTransports.byEndpoint.Len() != 1 || !c.ownTransports.byEndpoint.Contains(100) {
			t.Errorf("after an hour, %d are kept", c.ownTransports.byEndpoint.Len())
		}
	})
}
