package verifier

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
)

// A sliceBody opens as cheaply as the gateway's own small bodies do.
type sliceBody []byte

func (b sliceBody) Open() io.Reader { return bytes.NewReader(b) }
func (b sliceBody) Size() int64     { return int64(len(b)) }

// benchmarkBodies are events of about 1 KiB. Stripe, among others, sends the type last.
var benchmarkBodies = func() map[string][]byte {
	data := `"data":{"lines":[` + strings.Repeat(`{"id":"il_1NG8Du2eZvKYlo2C","amount":1099,"currency":"usd"},`, 16) + `{}]}`
	return map[string][]byte{
		"type first": []byte(`{"type":"invoice.paid",` + data + `}`),
		"type last":  []byte(`{` + data + `,"type":"invoice.paid"}`),
	}
}()

func BenchmarkVerify(b *testing.B) {
	key := Key{Secret, NewSecret()}
	v := must(New(Config{Keys: []Key{key}}))
	for name, text := range benchmarkBodies {
		b.Run(name, func(b *testing.B) {
			r := Request{Method: http.MethodPost, Header: headerOf(must(Sign(Standard, key, Message{"msg_2KWPBgLlAfxdpx2AI54pPJ85f4W", testTime, text})))}
			var body Body = sliceBody(text)
			b.ReportAllocs()
			for b.Loop() {
				p, _ := v.CheckRequest(r, testTime)
				if verified, refusal, err := p.VerifyBody(b.Context(), body, testTime); verified.EventType != "invoice.paid" {
					b.Fatal(refusal, err)
				}
			}
		})
	}
}

func BenchmarkSign(b *testing.B) {
	key, m := Key{Secret, NewSecret()}, Message{"msg_2KWPBgLlAfxdpx2AI54pPJ85f4W", testTime, benchmarkBodies["type first"]}
	b.ReportAllocs()
	for b.Loop() {
		must(Sign(Standard, key, m))
	}
}
