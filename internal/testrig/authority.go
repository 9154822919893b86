package testrig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// An Identity is a certificate and its private key, in PEM.
type Identity struct {
	Certificate, Key string

	parsed *x509.Certificate
	key    *ecdsa.PrivateKey
}

// An Authority is a certificate authority. Each certificate that it issues is valid both
// for a client and for a server at 127.0.0.1.
type Authority struct {
	Identity
	t T
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority(t T, name string) *Authority {
	t.Helper()
	a := &Authority{t: t}
	a.Identity = a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	return a
}

// Issue returns an identity with this common name.
func (a *Authority) Issue(name string) Identity { return a.IssueUntil(name, a.parsed.NotAfter) }

// IssueUntil is Issue for a certificate that expires at a time, which may have passed.
func (a *Authority) IssueUntil(name string, end time.Time) Identity {
	return a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: end, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}})
}

func (a *Authority) sign(template *x509.Certificate) Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(a.t, err)
	template.NotBefore = template.NotAfter.Add(-48 * time.Hour)
	issuer, issuerKey := a.parsed, a.key
	if issuer == nil {
		issuer, issuerKey = template, key
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	must(a.t, err)
	parsed, err := x509.ParseCertificate(certificate)
	must(a.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(a.t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return Identity{encode("CERTIFICATE", certificate), encode("PRIVATE KEY", private), parsed, key}
}

// Pool returns a pool that trusts the authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.parsed)
	return pool
}

// Serve starts a loopback TLS server with a certificate of the authority. It speaks
// HTTP/2 and HTTP/1.1, and asks each client for a certificate without requiring one.
// Each function in changes is called with the server before it starts.
func (a *Authority) Serve(h http.Handler, changes ...func(*httptest.Server)) *httptest.Server {
	own := a.Issue("server")
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{own.parsed.Raw}, PrivateKey: own.key}},
		ClientAuth: tls.RequestClientCert, NextProtos: []string{"h2", "http/1.1"}}
	for _, change := range changes {
		change(s)
	}
	s.StartTLS()
	a.t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

// ClientName returns the common name of the certificate that came with a request, or "".
func ClientName(r *http.Request) string {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return ""
	}
	return r.TLS.PeerCertificates[0].Subject.CommonName
}
