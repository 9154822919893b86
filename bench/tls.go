package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// overTLS sends to endpoints that were made through the API, as customers' are, so each connection
// passes the address guard. Both they and the ceiling's upstream are HTTP/2 over TLS.
func (b *bench) overTLS() {
	authority := testrig.NewAuthority(b, "bench")
	url := authority.Serve(b.sink, func(s *httptest.Server) { s.TLS.ClientAuth = tls.NoClientCert }).URL
	roots := filepath.Join(b.TempDir(), "roots.pem")
	b.must(os.WriteFile(roots, []byte(authority.Certificate), 0o600))
	trust := "SSL_CERT_FILE=" + roots

	ceiling := node{b.start(b.binary, "$SITE {\nreverse_proxy "+url+"\n}", trust), true}
	product := node{Caddy: b.start(b.binary, b.bothDirections(embedded), trust)}
	for i := range healthyApps {
		app := healthyApp(i)
		product.API(http.MethodPost, "/app", fmt.Sprintf(`{"name":%q,"uid":%[1]q}`, app)).Want(http.StatusCreated)
		product.API(http.MethodPost, "/app/"+app+"/endpoint", fmt.Sprintf(`{"url":"%s/%d","secret":%q}`, url, i, testrig.Secret)).Want(http.StatusCreated)
	}
	b.throughput("tls", "outbound to customers over TLS, against a ceiling with TLS", goal{}, ceiling, product, b.fullSpeed(b.publish))
}
