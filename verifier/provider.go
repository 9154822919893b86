package verifier

import (
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
)

// ErrProviderUnavailable means that a request could not be judged or answered, because
// a call to its provider failed or could not be made yet. The sender should try again.
var ErrProviderUnavailable = errors.New("the provider could not be asked for its key, or to confirm a subscription")

const (
	fetchTimeout = 10 * time.Second
	maxFetched   = 256 << 10
	// cachedURLs is far more than a provider uses at one time.
	cachedURLs = 64

	// Keys are fetched anew after keysFresh. While that fails, it is tried again every
	// refreshRetry, and the old keys serve until keysUsable.
	keysFresh, refreshRetry, keysUsable = time.Hour, time.Minute, day
)

// A provider fetches and caches the public keys of a sender that has the same for
// all its customers. Its callers check each URL against the sender's own hosts.
type provider struct {
	transport http.RoundTripper
	roots     *x509.CertPool
	clientIP  func(context.Context) netip.Addr

	cache       *KeyCache
	fetches     singleflight.Group
	unknownKeys *fetchLimiter
}

// A KeyCache has the keys that were fetched from providers, by URL. It is safe for concurrent use.
type KeyCache struct {
	urls *lru.Cache[string, cachedKeys]
}

// NewKeyCache returns an empty KeyCache.
func NewKeyCache() *KeyCache { return &KeyCache{must(lru.New[string, cachedKeys](cachedURLs))} }

// A keySet is what one URL gives, by key id. A certificate's key has the id "".
type keySet map[string]*rsa.PublicKey

type cachedKeys struct {
	keys             keySet
	refresh, expires time.Time
}

// A keyParser reads what a URL gave. notAfter is zero if the keys name no end.
type keyParser func(document []byte, now time.Time) (keys keySet, notAfter time.Time, err error)

func newProvider(c Config) *provider {
	p := &provider{transport: c.Transport, roots: c.Roots, clientIP: c.ClientIP, cache: cmp.Or(c.KeyCache, NewKeyCache()), unknownKeys: newFetchLimiter()}
	if p.clientIP == nil {
		p.clientIP = func(context.Context) netip.Addr { return netip.Addr{} }
	}
	return p
}

// key returns the key with an id at a URL, or nil if the provider has none.
func (p *provider) key(ctx context.Context, url, id string, now time.Time, parse keyParser) (*rsa.PublicKey, error) {
	if cached, _ := p.cache.urls.Get(url); cached.keys[id] != nil && now.Before(cached.refresh) && now.Before(cached.expires) {
		return cached.keys[id], nil
	}
	// The id is part of the name, so that no request shares the refusal of a stranger's.
	key, err, _ := p.fetches.Do(url+" "+id, func() (any, error) { return p.fetchKey(context.WithoutCancel(ctx), url, id, now, parse) })
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProviderUnavailable, err)
	}
	return key.(*rsa.PublicKey), nil
}

func (p *provider) fetchKey(ctx context.Context, url, id string, now time.Time, parse keyParser) (*rsa.PublicKey, error) {
	cached, _ := p.cache.urls.Get(url)
	known := cached.keys[id] != nil && now.Before(cached.expires)
	switch {
	case known && now.Before(cached.refresh):
		return cached.keys[id], nil // another request has just fetched it
	case cached.keys[id] != nil && !now.Before(cached.refresh):
		// The provider has had this key, so strangers who use up the limit do not keep it from being fetched.
		cached.refresh = now.Add(refreshRetry)
		p.cache.urls.Add(url, cached)
	case !p.unknownKeys.allow(p.clientIP(ctx), now):
		return nil, errors.New("too many requests have named keys that are not cached")
	}
	document, err := p.get(ctx, url)
	if err != nil && known {
		return cached.keys[id], nil
	} else if err != nil {
		return nil, err
	}
	keys, notAfter, err := parse(document, now)
	if err != nil {
		return nil, err
	}
	expires := now.Add(keysUsable)
	if !notAfter.IsZero() && notAfter.Before(expires) {
		expires = notAfter
	}
	p.cache.urls.Add(url, cachedKeys{keys, now.Add(keysFresh), expires})
	return keys[id], nil
}

// get uses the transport itself, which follows no redirect. Its error has no query,
// where a confirmation has its token.
func (p *provider) get(ctx context.Context, url string) ([]byte, error) {
	if p.transport == nil {
		return nil, errors.New("no transport is configured")
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	res, err := p.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", req.URL.Host, err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", req.URL.Host, res.StatusCode)
	}
	return io.ReadAll(io.LimitReader(res.Body, maxFetched))
}

// parseCertificates reads a PEM chain whose first certificate is current and has an RSA key.
func parseCertificates(document []byte, now time.Time) (chain []*x509.Certificate, keys keySet, err error) {
	for block, rest := pem.Decode(document); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, nil, err
		}
		chain = append(chain, certificate)
	}
	if len(chain) == 0 {
		return nil, nil, errors.New("the answer holds no certificate")
	}
	key, isRSA := chain[0].PublicKey.(*rsa.PublicKey)
	if !isRSA || now.Before(chain[0].NotBefore) || now.After(chain[0].NotAfter) {
		return nil, nil, errors.New("the certificate is not current, or has no RSA key")
	}
	return chain, keySet{"": key}, nil
}
