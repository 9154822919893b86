package verifier

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

var fetchingSchemes = []string{"paypal", "pubsub", "sns"}

func wantFetches(t *testing.T, s *sender, n int) {
	t.Helper()
	if len(s.web.fetched) != n {
		t.Errorf("%s: fetched %q, want %d", s.name, s.web.fetched, n)
	}
}

// withKeyNamed signs a request that names a key by its URL, or for Pub/Sub by its id.
func (s *sender) withKeyNamed(name string, at time.Time) *sent {
	r := s.send("1", at)
	if s.name == "pubsub" {
		signGoogle(s, r, name, "", "")
	}
	r.set(paypalCertificate, name)
	r.body = strings.Replace(r.body, testSNSCert, name, 1)
	return r
}

func TestWhatTheProviderSignedForAnotherCustomerIsRefused(t *testing.T) {
	for _, c := range []struct{ scheme, audience, want string }{
		{"paypal", "ANOTHER1", "signature_mismatch"},
		{"sns", "arn:aws:sns:eu-west-1:999999999999:orders", "wrong_audience"},
		{"pubsub", "push@another.iam.gserviceaccount.com", "wrong_audience"},
	} {
		s := newSender(c.scheme, "right")
		s.audience = c.audience
		want(t, outcomeOf(s.verifier(), s.send("1", testTime), testTime), c.want, c.scheme)
	}

	// A customer can have any text signed, and so the start of a message of our topic.
	s := newSender("sns", "right")
	s.audience = "arn:aws:sns:eu-west-1:999999999999:orders"
	date := (&sent{at: testTime}).date()
	theirs := s.sendBody("1", testTime, fmt.Sprintf(`{"Type":"Notification","Message":%q}`,
		"forged\nMessageId\n2\nTimestamp\n"+date+"\nTopicArn\n"+testTopic+"\nType\nNotification"))
	theirs.body = fmt.Sprintf(`{"Message":"forged","MessageId":"2","Timestamp":%q,"TopicArn":%q,"Type":%q,"SignatureVersion":"2","SigningCertURL":%q,"Signature":%q}`,
		date, testTopic, "Notification\nMessageId\n1\nTimestamp\n"+date+"\nTopicArn\n"+s.audience+"\nType\nNotification",
		testSNSCert, valueAt(strings.NewReader(theirs.body), "Signature").text())
	want(t, outcomeOf(s.verifier(), theirs, testTime), "malformed_body", "a message that was cut elsewhere")
}

func TestGooglesClaims(t *testing.T) {
	for _, c := range []struct {
		from, to string
		age      time.Duration
		want     string
	}{
		{"https://accounts", "accounts", time.Hour, "accepted"},
		{"", "", time.Hour + DefaultTolerance + time.Second, "timestamp_too_old"},
		{"", "", -DefaultTolerance - time.Second, "timestamp_too_new"},
		{`"exp"`, `"other"`, 0, "malformed_header"},
		{"accounts.google.com", "securetoken.google.com/a", 0, "untrusted_key"},
		{"shop.example", "another.example", 0, "wrong_audience"},
		{"true", "false", 0, "wrong_audience"},
	} {
		s := newSender("pubsub", "right")
		r := s.send("1", testTime)
		signGoogle(s, r, "k1", c.from, c.to)
		if want(t, outcomeOf(s.verifier(), r, testTime.Add(c.age)), c.want, fmt.Sprint(c)); c.want != "accepted" {
			wantFetches(t, s, 0)
		}
	}
}

func TestAKeyIsFetchedOnlyFromItsProvider(t *testing.T) {
	for scheme, urls := range map[string][]string{
		"paypal": {
			"http://api.paypal.com/v1/notifications/certs/CERT-1", "https://api.paypal.com.elsewhere.invalid/v1/notifications/certs/CERT-1",
			"https://api.paypal.com@elsewhere.invalid/v1/notifications/certs/CERT-1", "https://www.paypal.com/v1/notifications/certs/CERT-1",
			"https://api.paypal.com/v1/notifications/certs/../../uploads/1", testPayPalCert + "?again", "https://elsewhere.invalid/" + testPayPalCert,
		},
		"sns": {
			"http://sns.eu-west-1.amazonaws.com/a.pem", "https://sns.s3-eu-west-1.amazonaws.com/a.pem", "https://sns.us-east-1.amazonaws.com/a.pem",
			"https://sns.eu-west-1.amazonaws.com.elsewhere.invalid/a.pem", "https://sns.eu-west-1.amazonaws.com/?Action=Unsubscribe&a=.pem", "",
		},
	} {
		s := newSender(scheme, "right")
		for _, url := range urls {
			want(t, outcomeOf(s.verifier(), s.withKeyNamed(url, testTime), testTime), string(UntrustedKey), url)
		}
		wantFetches(t, s, 0)
	}
	want(t, snsOrigin("arn:aws-cn:sns:cn-north-1:123456789012:a"), "https://sns.cn-north-1.amazonaws.com.cn/", "in China")
}

func TestPayPalsCertificateMustBeItsOwnAndCurrent(t *testing.T) {
	const name = "messageverificationcerts.paypal.com"
	for what, page := range map[string]string{
		"self-signed":  pemOf(certify(name, "right", nil, day)),
		"another name": pemOf(certify(name+".elsewhere.invalid", "right", testAuthority, day)),
		"expired":      pemOf(certify(name, "right", testAuthority, time.Second)),
		"a web page":   "<html>",
	} {
		s := newSender("paypal", "right")
		s.web.pages[testPayPalCert] = page
		want(t, outcomeOf(s.verifier(), s.send("1", testTime), testTime.Add(time.Minute)), "unavailable", what)
	}
	s := newSender("paypal", "right")
	s.web.pages[testPayPalCert] = pemOf(certify(name, "right", testAuthority, time.Minute))
	v := s.verifier()
	accept(t, v, s.send("1", testTime), testTime)
	want(t, outcomeOf(v, s.send("1", testTime), testTime.Add(2*time.Minute)), "unavailable", "expired in the cache")
}

func TestKeysAreCachedAndOutlastAnOutage(t *testing.T) {
	for _, scheme := range fetchingSchemes {
		s := newSender(scheme, "right")
		v := s.verifier()
		after := func(d time.Duration) string { return outcomeOf(v, s.send("1", testTime.Add(d)), testTime.Add(d)) }
		s.web.status = http.StatusFound
		want(t, after(0), "unavailable", scheme+" with a redirect")
		wantFetches(t, s, 1)

		s.web.status = http.StatusOK
		var together sync.WaitGroup
		for range 20 {
			together.Go(func() { want(t, after(0), "accepted", scheme) })
		}
		together.Wait()
		want(t, after(keysFresh-time.Second), "accepted", scheme+" from the cache")
		wantFetches(t, s, 2)

		s.web.status = http.StatusInternalServerError
		want(t, after(keysFresh), "accepted", scheme+" in an outage")
		want(t, after(keysFresh+time.Second), "accepted", scheme+" in an outage")
		wantFetches(t, s, 3)
		want(t, after(keysUsable), "unavailable", scheme+" after a long outage")
	}
}

func TestStrangersCannotMakeUsFetchAtWill(t *testing.T) {
	for scheme, pattern := range map[string]string{"paypal": testPayPalCert + "%d", "sns": "https://sns.eu-west-1.amazonaws.com/%d.pem", "pubsub": "new%d"} {
		s, stranger := newSender(scheme, "right"), newSender(scheme, "wrong")
		v := s.verifier()
		accept(t, v, s.send("1", testTime), testTime)
		for n := range 200 {
			if got := outcomeOf(v, stranger.withKeyNamed(fmt.Sprintf(pattern, n), testTime), testTime); got != "unavailable" && got != string(UntrustedKey) {
				t.Errorf("%s: %s", scheme, got)
			}
		}
		accept(t, v, s.send("1", testTime), testTime)
		wantFetches(t, s, unknownKeyBurst)

		// The provider's own new key is fetched in its turn.
		rotated, later := fmt.Sprintf(pattern, 1000), testTime.Add(unknownKeyEvery)
		s.web.pages[rotated], s.web.pages[googleKeys] = s.web.pages[testPayPalCert], jwksOf(rotated, "right")
		accept(t, v, s.withKeyNamed(rotated, later), later)
	}
}

func TestStrangersCannotKeepOutAKeyThatWasKnown(t *testing.T) {
	for scheme, pattern := range madeUpKeys {
		s, stranger := newSender(scheme, "right"), newSender(scheme, "wrong")
		config := s.config()
		config.KeyCache = NewKeyCache()
		accept(t, must(New(config)), s.send("1", testTime), testTime)

		// After a reload, and after so long a quiet that the key has to be fetched again.
		for _, now := range []time.Time{testTime, testTime.Add(keysUsable + time.Minute)} {
			v := must(New(config))
			for n := range 2 * unknownKeyBurst {
				outcomeOf(v, stranger.withKeyNamed(fmt.Sprintf(pattern, n), now), now)
			}
			accept(t, v, s.send("1", now), now)
		}
	}
}
