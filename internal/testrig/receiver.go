package testrig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// Request is what a Receiver got.
type Request struct {
	Method           string
	Host             string
	URI              string // as sent, with the query
	Header           http.Header
	ContentLength    int64
	TransferEncoding []string
	Body             string
	At               time.Time
}

// ID is the request's webhook-id.
func (r Request) ID() string { return r.Header.Get("webhook-id") }

// Receiver is a loopback server that records each request and then answers
// it: a customer's endpoint, or the app behind the gateway.
type Receiver struct {
	Addr string // host:port
	URL  string // http://host:port

	t        T
	server   *http.Server
	mu       sync.Mutex
	script   []http.HandlerFunc
	requests []Request
	changed  signal
}

// NewReceiver starts a receiver with a script, as for Answer.
func NewReceiver(t T, script ...http.HandlerFunc) *Receiver {
	t.Helper()
	r := &Receiver{t: t, Addr: Addr(Port(t)), script: script}
	r.URL = "http://" + r.Addr
	r.Up()
	t.Cleanup(r.Down)
	return r
}

// Answer sets the script: each handler answers one request, and the last
// answers all the rest. With no script the answer is 200.
func (r *Receiver) Answer(script ...http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.script = script
}

// Down closes the port and every connection, until Up.
func (r *Receiver) Down() { _ = r.server.Close() }

// Up starts to listen. After Down, the port is the same as before.
func (r *Receiver) Up() {
	r.t.Helper()
	var ln net.Listener
	Eventually(r.t, "the receiver's port to be free", func() bool {
		var err error
		ln, err = net.Listen("tcp", r.Addr)
		return err == nil
	})
	serving := make(chan struct{})
	server := &http.Server{Handler: r}
	server.BaseContext = func(net.Listener) context.Context {
		close(serving) // from here on, Close closes the listener
		return context.Background()
	}
	go func() { _ = server.Serve(ln) }()
	<-serving
	r.server = server
}

// ServeHTTP records a request and answers it. A test can also give the Receiver
// to a server of its own, such as one with TLS.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	req.Body = io.NopCloser(bytes.NewReader(body))

	answer := Status(http.StatusOK)
	r.mu.Lock()
	r.requests = append(r.requests, Request{
		Method: req.Method, Host: req.Host, URI: req.RequestURI, Header: req.Header,
		ContentLength: req.ContentLength, TransferEncoding: req.TransferEncoding,
		Body: string(body), At: time.Now(),
	})
	if len(r.script) > 0 {
		answer = r.script[0]
	}
	if len(r.script) > 1 {
		r.script = r.script[1:]
	}
	r.changed.fire()
	r.mu.Unlock()
	answer(w, req)
}

// Requests returns what has arrived so far, answered or not.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests[:len(r.requests):len(r.requests)]
}

// Count is the number of requests so far.
func (r *Receiver) Count() int { return len(r.Requests()) }

// Wait returns all requests, once there are at least n.
func (r *Receiver) Wait(n int) []Request {
	r.t.Helper()
	return r.WaitFor(fmt.Sprint(n, " requests"), func(got []Request) bool { return len(got) >= n })
}

// WaitFor returns all requests, once cond holds for them. It fails the test
// after Patience.
func (r *Receiver) WaitFor(what string, cond func([]Request) bool) []Request {
	r.t.Helper()
	timeout := time.After(Patience)
	for {
		r.mu.Lock()
		changed := r.changed.next()
		r.mu.Unlock()
		got := r.Requests()
		if cond(got) {
			return got
		}
		select {
		case <-changed:
		case <-timeout:
			r.t.Fatalf("waited %s in vain for %s at %s, which got %d requests", Patience, what, r.URL, len(got))
		}
	}
}

// Status answers with a code, and headers given as name, value, name, value.
func Status(code int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		w.WriteHeader(code)
	}
}

// Hold answers with code once release is closed. With a nil channel it hangs
// until the caller gives up.
func Hold(release <-chan struct{}, code int) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-release:
			w.WriteHeader(code)
		case <-req.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}
