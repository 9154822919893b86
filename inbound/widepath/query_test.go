package widepath

import (
	"bytes"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func shop(t testing.TB, value string) Query {
	t.Helper()
	q, err := ParseQuery("wc-api", value)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

// pairs say whether a query or a form counts as wc-api=wc_stripe.
var pairs = map[string]bool{
	"wc-api=wc_stripe": true, "a=1&wc-api=wc_stripe&b=2": true, "a=1;wc-api=wc_stripe": true, "wc-api=x&wc-api=wc_stripe": true,
	"WC-API=WC_Stripe": true, "wc%2Dapi=wc%5Fstripe": true, "wc%252Dapi=wc%255Fstripe": true, "+wc.api=wc+stripe/": true,
	"wc-api[]=wc_stripe": true, "wc-api%5B0%5D=wc_stripe": true, "wc-api%00x=wc_stripe": true, "wc-api=wc_stripe%00x": true,
	"wc-api=wc_str%C3%A9ipe": true, "wc-api=wc_<b>stripe": true, "wc-api=wc_%2541stripe": true, "wc-api=wc_;stripe": true,
	"wc-api=wc_stri%pe": true, "wc-api=wc_strip%25e0": true,

	"": false, "wc-api": false, "wc-api=": false, "wc-api=wc_paypal": false, "wc-api=wc_gateway_stripe": false, "wc-api=wc_stripe_2": false,
	"s=wc_stripe": false, "xwc-api=wc_stripe": false, "a[wc-api]=wc_stripe": false, "next=%2F%3Fwc-api%3Dwc_stripe": false,
}

func TestQueryIsFoundInEverySpellingOfAPair(t *testing.T) {
	q := shop(t, "wc_stripe")
	for text, want := range pairs {
		inForm, err := q.InForm(http.Header{}, strings.NewReader(text))
		if inURL := q.InURL(&url.URL{Path: "/", RawQuery: text}); inURL != want || inForm != want || err != nil {
			t.Errorf("%s is guarded in a query: %t, and in a form: %t (%v)", text, inURL, inForm, err)
		}
	}
	for text, want := range map[string]bool{"wc-api": true, "wc-api=": true, "a=1&WC-API=any": true, "wc-apix=1": false, "a=wc-api": false} {
		if got := shop(t, "").InURL(&url.URL{RawQuery: text}); got != want {
			t.Errorf("with any value, %s is guarded: %t", text, got)
		}
	}
}

func TestQueryIsFoundInAPath(t *testing.T) {
	for path, want := range map[string]bool{
		"/wc-api/wc_stripe": true, "/shop/WC-API//WC_Stripe/": true, "/index.php/wc-api/wc_stripe/x": true, "/wc-api/wc_<a/b>stripe": true,
		`/wc%2dapi\wc_stripe`: true, "/wc-api/x/wc-api/wc_stripe": true,
		"/": false, "/wc-api": false, "/wc-api/v3/orders": false, "/wc_stripe/wc-api": false, "/wc-api/wc_paypal/": false,
	} {
		if got := shop(t, "wc_stripe").InURL(&url.URL{Path: path}); got != want {
			t.Errorf("%s is guarded: %t", path, got)
		}
	}
}

func wantInForm(t *testing.T, what string, h http.Header, body string, want bool) {
	t.Helper()
	if got, err := shop(t, "wc_stripe").InForm(h, strings.NewReader(body)); got != want || err != nil {
		t.Errorf("%s is guarded: %t (%v)", what, got, err)
	}
}

func TestQueryIsFoundAnywhereInALongForm(t *testing.T) {
	for n := bufferSize - 24; n < bufferSize+4; n++ {
		wantInForm(t, "a pair after a long one", nil, "a="+strings.Repeat("x", n)+"&wc-api=wc_stripe", true)
		wantInForm(t, "a padded name", nil, strings.Repeat("%20", n)[n%3*3:]+"wc-api=wc_stripe", true)
		wantInForm(t, "a padded value", nil, "wc-api="+strings.Repeat("+", n)+"wc_stripe", true)
		wantInForm(t, "the end of a long value", nil, "a="+strings.Repeat("x", n)+"wc-api=wc_stripe", false)
	}
	wantInForm(t, "a long JSON text", nil, `{"a":"`+strings.Repeat("x", 3*bufferSize)+`"}`, false)
	wantInForm(t, "a form that is not compressed", http.Header{"Content-Encoding": {"identity"}}, "a=1", false)
	wantInForm(t, "a compressed form", http.Header{"Content-Encoding": {"gzip"}}, "a=1", true)
}

func TestQueryIsFoundInAMultipartForm(t *testing.T) {
	h := http.Header{"Content-Type": {"multipart/form-data; boundary=B"}}
	part := func(disposition, value string) string {
		return "--B\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + value + "\r\n"
	}
	for body, want := range map[string]bool{
		part(`name="wc-api"`, "wc_stripe"):                                   true,
		part(`name='wc-api'`, "wc_stripe"):                                   true,
		part("name=wc-api\rx", "wc_stripe"):                                  true,
		part("name=wc-api\r\n\x00\r\nwc_stripe\r\n--B\r\nX: y", "wc_paypal"): true,
		part("na\x00\nme=wc-api", "wc_stripe"):                               true,
		part(`name="backup"`, "header('Content-Disposition: attachment')\x00"+strings.Repeat("x", bufferSize)): false,
		part(`name=wc-api`, "WC_Stripe"):                                                               true,
		part(`NAME = 'wc-api' x`, "wc_stripe"):                                                         true,
		part(`name="a"; name="wc-api[]"`, "wc_stripe"):                                                 true,
		part(`name*=utf-8''wc%2Dapi`, "wc_stripe"):                                                     true,
		part("name=\"wc-\r\napi\"", "wc_stripe"):                                                       true,
		part("name=wc-api\r\nContent-Type: text/plain", "wc_stripe"):                                   true,
		part(`name="wc-api"`, "wc_<b>stripe"):                                                          true,
		part("name=wc-api\r\nContent-Transfer-Encoding: base64", "d2Nfc3"):                             true,
		part(`name="a"`, strings.ReplaceAll("x\r\n"+part(`name="wc-api"`, "wc_stripe"), "\r\n", "\n")): true,
		part(`name="a"; x="`+strings.Repeat("x", bufferSize)+`"; name="wc-api"`, "wc_stripe"):          true,

		part(`name="wc-api"`, "wc_paypal"):                                              false,
		part(`name="file"; filename="wc-api"`, "wc_stripe"):                             false,
		part(`name="note"`, `<input name="wc-api" value="wc_stripe"> wc-api=wc_stripe`): false,
	} {
		wantInForm(t, body[:min(len(body), 120)], h, body+"--B--\r\n", want)
	}
	for _, kind := range []string{"multipart/form-data", "multipart/form-data; xboundary=A; boundary=B", "multipart/form-data; boundaryx=A; boundary=B",
		"application/x-www-form-urlencoded, multipart/x; boundary=B"} {
		wantInForm(t, kind, http.Header{"Content-Type": {kind}}, "", true)
	}
}

func TestAnUploadIsGuardedExactlyWhenItHasTheField(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for round := range 60 {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		file, _ := form.CreateFormFile("upload", "photo.jpg")
		// The next head falls at, or near, each edge of a window.
		_, _ = io.CopyN(file, random, int64(round%4+1)*bufferSize/2-int64(200+round*3))
		value := []string{"wc_stripe", "wc_paypal", "wc_paypal"}[round%3]
		_ = form.WriteField("wc-api", value)
		file, _ = form.CreateFormFile("second", "photo.jpg")
		_, _ = io.CopyN(file, random, bufferSize)
		_ = form.Close()
		wantInForm(t, value, http.Header{"Content-Type": {form.FormDataContentType()}}, body.String(), value == "wc_stripe")
	}
}

func TestParseQueryRefusesWhatItWouldMisread(t *testing.T) {
	for _, c := range [][2]string{{"wc-api=wc_stripe"}, {"?wc-api"}, {"", "a"}, {"--"}, {"a", "--"}, {"a", "*"}, {"{env.NAME}"}} {
		if _, err := ParseQuery(c[0], c[1]); err == nil {
			t.Errorf("%q was taken", c)
		}
	}
}

// FuzzQuery holds that whatever the standard library reads as the parameter is guarded.
func FuzzQuery(f *testing.F) {
	for text := range pairs {
		f.Add(text)
	}
	f.Add("--B\r\nContent-Disposition: form-data; name=\"wc-api\"\r\n\r\nwc_stripe\r\n--B--\r\n")
	q := shop(f, "wc_stripe")
	f.Fuzz(func(t *testing.T, text string) {
		has := func(values []string) bool {
			return strings.Contains("\n"+strings.Join(values, "\n")+"\n", "\nwc_stripe\n")
		}
		values, _ := url.ParseQuery(text)
		inForm, _ := q.InForm(nil, strings.NewReader(text))
		if inURL := q.InURL(&url.URL{Path: text, RawQuery: text}); has(values["wc-api"]) && (!inURL || !inForm) {
			t.Errorf("%q is guarded in a query: %t, and in a form: %t", text, inURL, inForm)
		}
		inParts, _ := q.InForm(http.Header{"Content-Type": {"multipart/form-data; boundary=B"}}, strings.NewReader(text))
		if form, err := multipart.NewReader(strings.NewReader(text), "B").ReadForm(1 << 20); err == nil && has(form.Value["wc-api"]) && !inParts {
			t.Errorf("%q is not guarded as a multipart form", text)
		}
	})
}
