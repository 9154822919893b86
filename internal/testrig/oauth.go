package testrig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync"
)

// An Issuer is the handler of an OAuth token URL. It accepts any client id that comes with
// the secret ClientSecret(id), and issues the tokens "<id>-token-1", "<id>-token-2" and so on.
type Issuer struct {
	// ExpiresIn is the tokens' lifetime in seconds. With 0, the answer states none.
	ExpiresIn int

	mu     sync.Mutex
	issued map[string]int
}

// ClientSecret returns the secret that an Issuer expects of a client.
func ClientSecret(id string) string { return "s3cret+of/" + id }

// Issued returns how many tokens a client has been given.
func (i *Issuer) Issued(id string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.issued[id]
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, secret, _ := r.BasicAuth()
	w.Header().Set("Content-Type", "application/json")
	if secret != url.QueryEscape(ClientSecret(id)) || r.PostFormValue("grant_type") != "client_credentials" {
		// Like a careless server, it repeats the secret, so that a test can check that
		// the gateway does not pass that on.
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret+r.PostFormValue("client_secret")+" is wrong")
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.issued == nil {
		i.issued = map[string]int{}
	}
	i.issued[id]++
	_ = json.NewEncoder(w).Encode(struct {
		Token     string `json:"access_token"`
		Type      string `json:"token_type"`
		ExpiresIn int    `json:"expires_in,omitempty"`
	}{fmt.Sprintf("%s-token-%d", id, i.issued[id]), "bearer", i.ExpiresIn})
}
