package api

import "github.com/caddywebhooks/caddy-webhooks/outbound"

type tlsIn struct {
	CACertificate     opt[string] `in:"caCertificate,nonempty" limit:"pem"`
	ClientCertificate opt[string] `in:"clientCertificate,nonempty" limit:"pem"`
	ClientKey         opt[string] `in:"clientKey,nonempty" limit:"pem"`
}

type tlsOut struct {
	CACertificate     *string `json:"caCertificate"`
	ClientCertificate *string `json:"clientCertificate"`
}

func getTLS(c *call, _, _ *none) (tlsOut, error) {
	t, err := c.TLS(c.ctx, c.path.app, c.path.endpoint)
	return tlsOut{orNull(t.CACertificate), orNull(t.ClientCertificate)}, err
}

func putTLS(c *call, _ *none, in *tlsIn) (none, error) {
	return none{}, c.PutTLS(c.ctx, c.path.app, c.path.endpoint, outbound.TLS{
		CACertificate: in.CACertificate.value, ClientCertificate: in.ClientCertificate.value, ClientKey: in.ClientKey.value}, nil)
}

func deleteTLS(c *call, _, _ *none) (none, error) {
	return none{}, c.PutTLS(c.ctx, c.path.app, c.path.endpoint, outbound.TLS{}, nil)
}

type oauthIn struct {
	TokenURL     opt[string]   `in:"tokenUrl,required" limit:"url"`
	ClientID     opt[string]   `in:"clientId,required" limit:"clientId"`
	ClientSecret opt[string]   `in:"clientSecret,required" limit:"clientSecret"`
	Scopes       opt[[]string] `in:"scopes" limit:"scopes"`
}

type oauthOut struct {
	TokenURL *string  `json:"tokenUrl"`
	ClientID *string  `json:"clientId"`
	Scopes   []string `json:"scopes"`
}

func getOAuth(c *call, _, _ *none) (oauthOut, error) {
	o, err := c.OAuth(c.ctx, c.path.app, c.path.endpoint)
	return oauthOut{orNull(o.TokenURL), orNull(o.ClientID), append([]string{}, o.Scopes...)}, err
}

func putOAuth(c *call, _ *none, in *oauthIn) (none, error) {
	return none{}, c.PutOAuth(c.ctx, c.path.app, c.path.endpoint, outbound.OAuth{
		TokenURL: in.TokenURL.value, ClientID: in.ClientID.value, ClientSecret: in.ClientSecret.value, Scopes: in.Scopes.value}, nil)
}

func deleteOAuth(c *call, _, _ *none) (none, error) {
	return none{}, c.DeleteOAuth(c.ctx, c.path.app, c.path.endpoint, nil)
}
