package verifier

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func identityOf(t *testing.T, v *Verifier, h http.Header, body string) Identity {
	t.Helper()
	p, refusal := v.Check(h, testTime)
	if refusal != nil {
		t.Fatal(refusal)
	}
	verified, refusal, err := p.VerifyBody(t.Context(), memoryBody{[]byte(body)}, testTime)
	if refusal != nil || err != nil {
		t.Fatal(refusal, err)
	}
	return verified.Identity
}

func TestAnotherBodyIsAnotherWebhookUnlessTheIDIsSigned(t *testing.T) {
	for scheme, signsID := range map[string]bool{Standard: true, "stripe": true, "paddle": true, "slack": true, "github": false, "shopify": false} {
		of := func(n string) Identity {
			body := `{"id":"evt_1","event_id":"evt_1","n":` + n + `}`
			return identityOf(t, verifierFor(scheme), signed(scheme, "evt_1", []byte(body)), body)
		}
		if first := of("1"); first.ID != "evt_1" || !reflect.DeepEqual(first, of("1")) || reflect.DeepEqual(first, of("2")) != signsID {
			t.Errorf("%s: the identities are %v and %v", scheme, first, of("2"))
		}
	}
}

func TestABodyAloneIsNoIdentity(t *testing.T) {
	for _, scheme := range []string{"github", "shopify"} {
		if got := identityOf(t, verifierFor(scheme), signed(scheme, "", []byte("{}")), "{}"); got.ID != "" {
			t.Errorf("%s: a request without an id is %v", scheme, got)
		}
	}
}

// While a secret is rotated a request has two signatures, and a replay can leave out either.
func TestAnIdentityDoesNotDependOnTheKeyThatMatched(t *testing.T) {
	newer := Key{RawSecret, "the newer key"}
	v := must(New(Config{Scheme: "stripe", Keys: []Key{newer, testKey}}))
	withNewer := headerOf(must(Sign("stripe", newer, Message{Time: testTime, Body: []byte("a=1")})))
	want(t, identityOf(t, v, withNewer, "a=1").ID, identityOf(t, v, signed("stripe", "", []byte("a=1")), "a=1").ID, "the id")
}

func TestOnlyTheStandardSchemeAnswersAChallenge(t *testing.T) {
	h := http.Header{ChallengeHeader: {"abc"}}
	for _, scheme := range Schemes() {
		v := newSender(scheme, "right").verifier()
		if answer, _ := v.AnswerChallenge(h); v.IsChallenge(h) != (scheme == Standard) || (answer != "") != (scheme == Standard) {
			t.Errorf("%s: IsChallenge is %t, and the answer %q", scheme, v.IsChallenge(h), answer)
		}
	}
}

// A failingBody gives its first bytes and then an error, as a broken disk would.
type failingBody struct{ first string }

func (b failingBody) Size() int64 { return int64(len(b.first)) + 1 }
func (b failingBody) Open() io.Reader {
	return io.MultiReader(strings.NewReader(b.first), iotest.ErrReader(io.ErrClosedPipe))
}

func TestABodyThatCannotBeReadIsNeitherVerifiedNorRefused(t *testing.T) {
	eachSender(t, func(t *testing.T, s *sender) {
		if s.proves == nothing && !s.proofInBody {
			return
		}
		r := s.send("1", testTime)
		p, _ := s.verifier().CheckRequest(r.Request, testTime)
		if verified, refusal, err := p.VerifyBody(t.Context(), failingBody{r.body}, testTime); !errors.Is(err, io.ErrClosedPipe) || refusal != nil || verified.ID != "" {
			t.Errorf("got %v, %v and %v", verified, refusal, err)
		}
	})
}
