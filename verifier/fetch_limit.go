package verifier

import (
	"net/netip"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

const (
	// unknownKeyBurst and unknownKeyEvery are the size and the refill interval of each
	// of a fetchLimiter's two token buckets.
	unknownKeyBurst, unknownKeyEvery = 4, 10 * time.Second
	// reserveEvery is how often one client may take a token from the reserve.
	reserveEvery = time.Hour
	// reserveClients is the most clients that can get such a token within reserveEvery.
	reserveClients = unknownKeyBurst + int(reserveEvery/unknownKeyEvery)
)

// A fetchLimiter limits the fetches of keys that are not cached. Anyone can send a
// request that names such a key, and only the fetch shows whether the key exists.
//
// All requests share one token bucket, which a flood of made-up keys would keep empty.
// So there is a second bucket, the reserve, from which each client gets one token an
// hour. To keep that empty too, a flood needs 360 new addresses an hour.
type fetchLimiter struct {
	mu              sync.Mutex
	shared, reserve *rate.Limiter
	// usedReserve has the time at which each client last took a token from the reserve.
	usedReserve *lru.Cache[netip.Prefix, time.Time]
}

func newFetchLimiter() *fetchLimiter {
	bucket := func() *rate.Limiter { return rate.NewLimiter(rate.Every(unknownKeyEvery), unknownKeyBurst) }
	return &fetchLimiter{shared: bucket(), reserve: bucket(), usedReserve: must(lru.New[netip.Prefix, time.Time](reserveClients))}
}

// allow takes a token for one fetch, and reports whether there was one. client is the
// zero Addr if the request's address is not known.
func (l *fetchLimiter) allow(client netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared.AllowN(now, 1) {
		return true
	}
	network := networkOf(client)
	lastUse, _ := l.usedReserve.Peek(network)
	if !network.IsValid() || now.Sub(lastUse) < reserveEvery || !l.reserve.AllowN(now, 1) {
		return false
	}
	l.usedReserve.Add(network, now)
	return true
}

// networkOf returns the addresses that count as one client: an IPv4 address alone,
// or the /48 of an IPv6 address, since one subscriber often has all of that.
func networkOf(client netip.Addr) netip.Prefix {
	client = client.Unmap()
	return netip.PrefixFrom(client, min(client.BitLen(), 48)).Masked()
}
