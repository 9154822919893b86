package verifier

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"
)

// madeUpKeys has, for each scheme that fetches keys, a pattern for the names of keys that do not exist.
var madeUpKeys = map[string]string{"paypal": testPayPalCert + "%d", "sns": "https://sns.eu-west-1.amazonaws.com/%d.pem"}

// verifierFor returns a Verifier that takes each request to be from the address in *client.
func (s *sender) verifierFor(client *netip.Addr) *Verifier {
	config := s.config()
	config.ClientIP = func(context.Context) netip.Addr { return *client }
	return must(New(config))
}

func TestAFloodOfMadeUpKeysDoesNotDelayTheFirstFetch(t *testing.T) {
	for scheme, pattern := range madeUpKeys {
		for _, addresses := range []string{"192.0.2.%d", "::ffff:192.0.2.%d", "2001:db8:1:%d::1"} {
			s, stranger := newSender(scheme, "right"), newSender(scheme, "wrong")
			var client netip.Addr
			v, now := s.verifierFor(&client), testTime
			// Twenty addresses send one request a second between them, for five minutes.
			for n := range 300 {
				client, now = netip.MustParseAddr(fmt.Sprintf(addresses, n%20)), now.Add(time.Second)
				want(t, outcomeOf(v, stranger.withKeyNamed(fmt.Sprintf(pattern, n), now), now), "unavailable", "a made-up key")
			}
			client = netip.MustParseAddr("198.51.100.1")
			want(t, outcomeOf(v, s.send("1", now), now), "accepted", scheme+" beside a flood from "+addresses)
		}
	}
}

func TestFetchesAreLimitedHoweverManyAddressesAskForThem(t *testing.T) {
	for addresses, fetches := range map[string]int{"192.0.2.%d": 2 * unknownKeyBurst, "2001:db8:1:%d::1": unknownKeyBurst + 1} {
		s, stranger := newSender("paypal", "right"), newSender("paypal", "wrong")
		var client netip.Addr
		v := s.verifierFor(&client)
		for n := range 50 {
			client = netip.MustParseAddr(fmt.Sprintf(addresses, n))
			outcomeOf(v, stranger.withKeyNamed(fmt.Sprintf(madeUpKeys["paypal"], n), testTime), testTime)
		}
		wantFetches(t, s, fetches)
	}
}
