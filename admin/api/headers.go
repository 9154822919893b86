package api

import (
	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
)

type headersOut struct {
	Headers   map[string]string `json:"headers"`
	Sensitive []string          `json:"sensitive"`
}

func getHeaders(c *call, _, _ *none) (headersOut, error) {
	h, err := c.Headers(c.ctx, c.path.app, c.path.endpoint)
	return headersOut{h.Values, h.Hidden}, err
}

type headersIn struct {
	Headers opt[map[string]string] `in:"headers,required" limit:"headers"`
}

func putHeaders(c *call, _ *none, in *headersIn) (none, error) {
	_, err := c.UpdateEndpoint(c.ctx, c.path.app, c.path.endpoint, manage.EndpointFields{Headers: in.Headers.given()})
	return none{}, err
}

type headersPatch struct {
	Headers opt[edits]    `in:"headers" limit:"headers"`
	Delete  opt[[]string] `in:"deleteHeaders" limit:"headerNames"`
}

func patchHeaders(c *call, _ *none, in *headersPatch) (none, error) {
	add, remove := map[string]string{}, in.Delete.value
	for name, value := range in.Headers.value {
		if value == nil {
			remove = append(remove, name)
		} else {
			add[name] = *value
		}
	}
	return none{}, c.PatchHeaders(c.ctx, c.path.app, c.path.endpoint, add, remove)
}
