package verifier

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
)

// A countedBody counts the bytes that are read from it.
type countedBody struct {
	text string
	read int
}

func (b *countedBody) Size() int64     { return int64(len(b.text)) }
func (b *countedBody) Open() io.Reader { return io.TeeReader(strings.NewReader(b.text), b) }
func (b *countedBody) Write(p []byte) (int, error) {
	b.read += len(p)
	return len(p), nil
}

// The work is measured in bytes read, bytes allocated and allocations, which do not depend on the machine.
func TestAStrangersHugeBodyCostsBoundedWork(t *testing.T) {
	const size = 25 << 20
	repeat := func(start, piece string) string { return start + strings.Repeat(piece, size/len(piece)) }
	const part = "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n\r\n"
	inJSON := map[string]string{"adyen": "notificationItems", "mailgun": "signature", "msgraph": "value", "sns": "Message"}
	try := func(scheme, contentType, text string) {
		s := newSender(scheme, "wrong")
		v, r, body := newSender(scheme, "right").verifier(), s.send("1", testTime), &countedBody{text: text}
		r.set("Content-Type", contentType)
		p, _ := v.CheckRequest(r.Request, testTime)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, refusal, err := p.VerifyBody(t.Context(), body, testTime)
		runtime.ReadMemStats(&after)
		allocated, allocations := after.TotalAlloc-before.TotalAlloc, after.Mallocs-before.Mallocs
		t.Logf("%s, %.24q: %d MiB in %d allocations", scheme, text, allocated>>20, allocations)
		if refusal == nil || err != nil || body.read > len(text) || allocated > 8*size || allocations > 20*maxJSONMembers {
			t.Errorf("%s, %.24q: %v, %v; %d bytes read", scheme, text, refusal, err, body.read)
		}
	}
	for scheme, field := range inJSON {
		for _, text := range []string{
			repeat(`{"a":`, "["), repeat(`{"`+field+`":`, `{"a":`), repeat(`{`, `"a":0,`), repeat(`{`, " "),
			repeat(`{"`+field+`":[`, "{},"), repeat(`{"`+field+`":"`, "a") + `"}`, repeat(`{"a":[`, "0,") + "0]}",
		} {
			try(scheme, "application/json", text)
		}
	}
	for _, scheme := range []string{"mailgun", "twilio"} {
		try(scheme, urlEncodedForm, repeat("", "a=1&"))
		try(scheme, urlEncodedForm, repeat("token=", "a"))
	}
	try("mailgun", "multipart/form-data; boundary=b", repeat("", part))
	try("mailgun", "multipart/form-data; boundary=b", repeat("--b\r\nA: ", "a"))
}

func TestLargeBodiesAreParsedInTurnAndSmallOnesAtOnce(t *testing.T) {
	s := newSender("msgraph", "right")
	v, small := s.verifier(), s.send("1", testTime)
	synctest.Test(t, func(t *testing.T) {
		defer must(reserve(t.Context(), &countedBody{text: strings.Repeat(" ", maxBodyMemory)}))()
		accept(t, v, small, testTime)

		ctx, hangUp := context.WithCancel(t.Context())
		large, done := &countedBody{text: small.body + strings.Repeat(" ", smallBody)}, make(chan error, 1)
		go func() {
			p, _ := v.CheckRequest(small.Request, testTime)
			_, _, err := p.VerifyBody(ctx, large, testTime)
			done <- err
		}()
		synctest.Wait()
		if hangUp(); !errors.Is(<-done, context.Canceled) || large.read > 0 {
			t.Errorf("%d bytes were parsed with no room for them", large.read)
		}
	})
}
