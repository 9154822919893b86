package testrig

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Two signing secrets for tests.
const (
	Secret      = "whsec_dGhlIGZpcnN0IHNlY3JldCBvZiB0aGUgdGVzdCByaWc="
	OtherSecret = "whsec_YW5vdGhlciBzZWNyZXQgdGhhdCB0aGUgcmlnIHVzZXM="
)

// Client follows no redirects, uses no proxy and leaves encodings alone.
var Client = &http.Client{
	Timeout:       Patience,
	Transport:     &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Response is an answer, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string

	t       T
	request string
}

// Try sends a request, with headers given as name, value, name, value. It never
// fails the test, so any goroutine may call it. Its Response belongs to no test:
// Want, Decode and ID work only on a Response that came from Do.
func Try(method, url, body string, header ...string) (Response, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := Client.Do(req)
	if err != nil {
		return Response{}, err
	}
	defer func() { _ = res.Body.Close() }()
	answer, err := io.ReadAll(res.Body)
	return Response{Status: res.StatusCode, Header: res.Header, Body: string(answer), request: method + " " + url}, err
}

// reloaded maps the URL of each site to the time of its last reload. Caddy shuts
// the old server down just after it has answered a reload, and drops each
// connection whose request that server has not yet read.
var reloaded sync.Map

func justReloaded(url string) bool {
	for site, at := range reloaded.Range {
		if strings.HasPrefix(url, site.(string)) && time.Since(at.(time.Time)) < 2*time.Second {
			return true
		}
	}
	return false
}

// Do is Try for a request that must get an answer. It asks again only if a
// reload may have dropped the connection.
func Do(t T, method, url, body string, header ...string) Response {
	t.Helper()
	mayDrop := justReloaded(url)
	res, err := Try(method, url, body, header...)
	for tries := 0; mayDrop && err != nil && res.Status == 0 && tries < 3; tries++ {
		res, err = Try(method, url, body, header...)
	}
	must(t, err)
	res.t = t
	return res
}

// Want ends the test unless the answer has this status.
func (r Response) Want(status int) Response {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%s: status %d, want %d: %.2000s", r.request, r.Status, status, r.Body)
	}
	return r
}

// Decode reads the JSON body into v.
func (r Response) Decode(v any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), v); err != nil {
		r.t.Fatalf("%s: %v: %.2000s", r.request, err, r.Body)
	}
}

// ID is the "id" of the JSON body.
func (r Response) ID() string {
	r.t.Helper()
	var v struct{ ID string }
	r.Decode(&v)
	return v.ID
}

// API calls /api/v1<path> on the first site, with Token.
func (c *Caddy) API(method, path, body string, header ...string) Response {
	c.t.Helper()
	return Do(c.t, method, c.URL+"/api/v1"+path, body, Bearer(header...)...)
}

// Send posts to /send/<app>/<eventType> on the first site, with Token.
func (c *Caddy) Send(app, eventType, payload string, header ...string) Response {
	c.t.Helper()
	return Do(c.t, http.MethodPost, c.URL+"/send/"+app+"/"+eventType, payload, Bearer(header...)...)
}

// Bearer returns header with Token and a JSON content type in front.
func Bearer(header ...string) []string {
	return append([]string{"Authorization", "Bearer " + Token, "Content-Type", "application/json"}, header...)
}

// Signed returns the three Standard Webhooks headers for a body, for Do and Try.
func Signed(secret, id string, at time.Time, body string) []string {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil {
		panic(err)
	}
	timestamp := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "." + body))
	return []string{
		"webhook-id", id,
		"webhook-timestamp", timestamp,
		"webhook-signature", "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)),
	}
}
