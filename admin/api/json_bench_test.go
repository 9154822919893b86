package api

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// BenchmarkDecodeMessage reads the body of a publish, beside json.Valid alone as a yardstick.
func BenchmarkDecodeMessage(b *testing.B) {
	for name, payload := range map[string]string{
		"one long string": `{"text":"` + strings.Repeat("a", 1000) + `"}`,
		"many fields":     `[` + strings.Repeat(`{"id":"li_12345","amount":1250,"tax":null},`, 23) + `{}]`,
	} {
		body := fmt.Appendf(nil, `{"eventType":"invoice.paid","payload":%s}`, payload)
		b.Run(name+"/json.Valid", func(b *testing.B) {
			for b.Loop() {
				json.Valid(body)
			}
		})
		b.Run(name+"/decodeBody", func(b *testing.B) {
			for b.Loop() {
				if err := formOf(reflect.TypeFor[messageIn]()).decodeBody(body, new(messageIn)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
