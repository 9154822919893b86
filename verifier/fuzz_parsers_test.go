package verifier

import (
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

// fuzzSenders changes the URL, the headers and the body of some providers' requests.
// The fuzzer has no key, so what passes must mean what the seed does: same tells.
func fuzzSenders(f *testing.F, same func(seed, got *sent) bool, names ...string) {
	var seeds []*sent
	var verifiers []*Verifier
	for i, name := range names {
		s := newSender(name, "right")
		r := s.send("1", testTime)
		var head strings.Builder
		_ = r.Header.Write(&head)
		seeds, verifiers = append(seeds, r), append(verifiers, s.verifier())
		f.Add(uint8(i), r.URL, head.String(), r.body)
		f.Add(uint8(i), r.URL+"&bodySHA256=&challenge=a", head.String()+head.String(), r.body[:len(r.body)/2])
		f.Add(uint8(i), r.URL, "Content-Type: multipart/form-data; boundary=b\r\n", "--b\r\nContent-Disposition: form-data; name=token\r\n\r\n1\r\n--b--")
	}
	f.Fuzz(func(t *testing.T, which uint8, address, head, body string) {
		i := int(which) % len(names)
		r := &sent{Request: Request{http.MethodPost, address, http.Header{}}, body: body}
		for line := range strings.SplitSeq(head, "\r\n") {
			if name, value, ok := strings.Cut(line, ": "); ok {
				r.Header.Add(name, value)
			}
		}
		outcome, verified, _ := receive(verifiers[i], r, testTime)
		if outcome == "accepted" && (!same(seeds[i], r) || verifiers[i].preset.mechanism.idIsSigned() && samples[names[i]].id != "" && verified.ID != "1") {
			t.Errorf("%s accepted %+v as %q", names[i], r, verified.ID)
		}
	})
}

func sameBody(seed, got *sent) bool { return seed.body == got.body }

// sameJSON compares what an app with a lax parser finds in the fields of T.
func sameJSON[T any](seed, got *sent) bool {
	var want, found T
	return json.Unmarshal([]byte(seed.body), &want) == nil && json.Unmarshal([]byte(got.body), &found) == nil && reflect.DeepEqual(want, found)
}

func FuzzHeaderFormats(f *testing.F) {
	fuzzSenders(f, sameBody, "box", "circleci", "docusign", "hubspot", "linear", "twitch", "workos", "zendesk", "zoom", "discord", "sendgrid")
}

func FuzzTokens(f *testing.F) {
	fuzzSenders(f, func(_, got *sent) bool {
		all := got.Header.Get("Authorization") + got.Header.Get("X-Gitlab-Token")
		return strings.Contains(all, "user:right!") || strings.Contains(all, b64([]byte("user:right!"))[:8])
	}, "basic", "gitlab")
}

func FuzzJWT(f *testing.F) {
	claims := func(r *sent) string {
		_, rest, _ := strings.Cut(r.Header.Get("Authorization")+r.Header.Get(netlifySignature), ".")
		return rest[:min(len(rest), 100)]
	}
	fuzzSenders(f, func(seed, got *sent) bool {
		return sameBody(seed, got) || seed.Header.Get("Authorization") != "" && claims(seed) == claims(got)
	}, "netlify", "pubsub")
}

func FuzzPayPal(f *testing.F) { fuzzSenders(f, sameBody, "paypal") }

func FuzzSNS(f *testing.F) {
	fuzzSenders(f, sameJSON[struct{ Type, Subject, Message, TopicArn, SubscribeURL string }], "sns")
}

func FuzzAdyen(f *testing.F) {
	type item struct {
		NotificationRequestItem struct {
			PSPReference, OriginalReference, MerchantReference, EventCode string
			Amount                                                        struct{ Value json.Number }
		}
	}
	fuzzSenders(f, func(seed, got *sent) bool {
		var want, found struct{ NotificationItems []item }
		_, _ = json.Unmarshal([]byte(seed.body), &want), json.Unmarshal([]byte(got.body), &found)
		for _, i := range found.NotificationItems {
			if i != want.NotificationItems[0] {
				return false
			}
		}
		return len(found.NotificationItems) > 0
	}, "adyen")
}

func FuzzGraph(f *testing.F) {
	fuzzSenders(f, func(_, got *sent) bool {
		var batch struct {
			Value []struct{ ClientState string }
		}
		sound := json.Unmarshal([]byte(got.body), &batch) == nil && len(batch.Value) > 0
		for _, notification := range batch.Value {
			sound = sound && notification.ClientState == "user:right!"
		}
		return sound
	}, "msgraph")
}

// Only Mailgun's token is signed, and fuzzSenders compares that as the id.
func FuzzMailgun(f *testing.F) { fuzzSenders(f, func(_, _ *sent) bool { return true }, "mailgun") }

func FuzzTwilio(f *testing.F) {
	fuzzSenders(f, func(seed, got *sent) bool {
		want, _ := url.ParseQuery(seed.body)
		found, _ := url.ParseQuery(got.body)
		return strings.HasSuffix(got.URL+twilioFields(found), twilioFields(want))
	}, "twilio")
}

func FuzzUnsignedHandshakes(f *testing.F) {
	names := []string{"dropbox", "intercom", "meta", "msgraph", "notion", "slack", "woocommerce"}
	for i := range names {
		f.Add(uint8(i), "GET", "challenge=a&hub.mode=subscribe&hub.challenge=b&hub.verify_token=c", "")
		f.Add(uint8(i), "POST", "validationToken=a", `{"verification_token":"a"}`)
		f.Add(uint8(i), "POST", "", "ssl_check=1&webhook_id=1")
	}
	f.Fuzz(func(t *testing.T, which uint8, method, query, body string) {
		r := Request{method, "https://shop.example/?" + query, http.Header{}}
		reply, _ := newSender(names[int(which)%len(names)], "right").verifier().AnswerUnsigned(r, []byte(body))
		if reply != nil && reply.Body != "" && (reply.ContentType != "text/plain" || len(reply.Body) > len(query)) {
			t.Errorf("%+v is more than an echo", reply)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"{body}", "v0:{timestamp}:{body}", "{id}{body}{id}", "{body}.{id}", "{{body}}", "{body}{body}", "{method}{url}\n{body}"} {
		f.Add(seed, ",")
	}
	f.Fuzz(func(t *testing.T, signs, separator string) {
		h := HMAC{Header: "X-Sig", Signs: signs, Separator: separator, SignatureKey: "v1", ID: inHeader("X-Id")}
		if strings.Contains(signs, timestampPart) {
			h.Timestamp = inHeader("X-Time")
		}
		v, err := New(Config{Scheme: "hmac", HMAC: &h, Keys: []Key{testKey}})
		if err != nil {
			return
		}
		signed := must(v.Sign(testKey, Draft{Message: Message{"1", testTime, testBody}, URL: testURL}))
		wantRefused(t, v, &sent{Request: Request{http.MethodPost, testURL, headerOf(signed.Headers)}, body: "another body"}, signs)
	})
}

func FuzzJSONPath(f *testing.F) {
	f.Add(`{"a":[{"b":1}],"A":2,"data":{"id":1e3,"b":"\u00e9"}}`, "data.id")
	f.Add(`{"a":{"b":"c"}}`, "a.b")
	f.Fuzz(func(t *testing.T, document, path string) {
		got := valueAt(strings.NewReader(document), path)
		if number := got.number(); !strings.Contains(document, number) || got.exists() && !strings.HasPrefix(strings.TrimSpace(document), "{") {
			t.Errorf("%v is not at %q in %q", got, path, document)
		}
	})
}

func FuzzFetchedKeys(f *testing.F) {
	for _, page := range testPages() {
		f.Add([]byte(page))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		for _, parse := range []keyParser{parseJWKS, parseSNSCertificate} {
			if keys, _, err := parse(document, testTime); (err == nil) != (len(keys) > 0) {
				t.Errorf("%d keys, and the error %v", len(keys), err)
			}
		}
	})
}
