package caddymodule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/upgrade"
)

// ForgetPath is where Caddy's admin endpoint takes a ForgetRequest.
const ForgetPath = "/webhooks/forget"

func init() { caddy.RegisterModule(Forget{}) }

// Forget adds POST /webhooks/forget to Caddy's admin endpoint. Given
// {"source","id"} and any "tenant", it lets that inbound id through again, and answers 204, or
// 404 if the id was not remembered.
type Forget struct{}

// CaddyModule returns the Caddy module information.
func (Forget) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.webhooks", New: func() caddy.Module { return new(Forget) }}
}

// Routes implements caddy.AdminRouter.
func (Forget) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{{Pattern: ForgetPath, Handler: caddy.AdminHandlerFunc(serveForget)}}
}

// A ForgetRequest names an id to let through again.
type ForgetRequest struct {
	Source string `json:"source"`
	// Tenant is for a source that has tenants.
	Tenant string `json:"tenant,omitempty"`
	ID     string `json:"id"`
}

func serveForget(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodPost {
		return caddy.APIError{HTTPStatus: http.StatusMethodNotAllowed, Err: errors.New("use POST")}
	}
	var req ForgetRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&req); err != nil || req.Source == "" || req.ID == "" {
		return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: errors.New("the body must be a JSON object with source and id")}
	}
	n, err := enterCurrent(r.Context())
	if err != nil {
		return caddy.APIError{HTTPStatus: http.StatusServiceUnavailable, Err: err}
	}
	defer n.leave()
	if _, hasTenants := n.config.TenantSources[req.Source]; hasTenants && req.Tenant == "" {
		return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: fmt.Errorf("%s keeps each tenant's ids apart: name the tenant, with --tenant", req.Source)}
	}
	remembered, err := n.forget(r.Context(), inbound.Scope(req.Source, req.Tenant), req.ID)
	switch {
	case err != nil:
		return caddy.APIError{HTTPStatus: http.StatusServiceUnavailable, Err: err}
	case !remembered:
		return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: notRemembered(req.Source)}
	}
	n.log.Info("webhook id forgotten", zap.String("source", req.Source), zap.String("id", req.ID))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// forget reports whether anything remembered the id, within an inbound.Scope.
func (n *node) forget(ctx context.Context, scope, id string) (remembered bool, err error) {
	// The order matters. Where ids are also kept outside the receipts, a copy that arrived between
	// the two removals would otherwise be found in the receipts, and be remembered again.
	if n.service != nil {
		store, key := n.service.Queue.Store(), dedupe.KeyOf(scope, id)
		if err := upgrade.Forget(ctx, store.DB(), key); err != nil {
			return false, err
		}
		if remembered, err = store.Forget(ctx, key); err != nil {
			return false, err
		}
	}
	if n.ids == nil {
		return remembered, nil
	}
	completed, err := n.ids.Forget(ctx, scope, id)
	return remembered || completed, err
}

func notRemembered(source string) error {
	var names []string
	for _, s := range sources.Snapshot() {
		names = append(names, s.Name)
	}
	if !slices.Contains(names, source) {
		return fmt.Errorf("there is no source %s; the running config has: %s", source, strings.Join(names, ", "))
	}
	return fmt.Errorf("%s does not remember that id, so a delivery of it already reaches the app", source)
}

var _ caddy.AdminRouter = Forget{}
