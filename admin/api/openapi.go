package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
)

// The parts of OpenAPI 3.1 that describe this API.
type (
	document struct {
		OpenAPI    string                           `json:"openapi"`
		Info       map[string]string                `json:"info"`
		Paths      map[string]map[string]*operation `json:"paths"`
		Components components                       `json:"components"`
	}
	components struct {
		Schemas         map[string]*schema           `json:"schemas"`
		SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
	}
	operation struct {
		ID         string                      `json:"operationId"`
		Summary    string                      `json:"summary"`
		Security   []map[string][]string       `json:"security"`
		Parameters []parameter                 `json:"parameters,omitempty"`
		Request    *bodyDescription            `json:"requestBody,omitempty"`
		Responses  map[string]*bodyDescription `json:"responses"`
	}
	parameter struct {
		Name     string  `json:"name"`
		In       string  `json:"in"`
		Required bool    `json:"required,omitempty"`
		Schema   *schema `json:"schema"`
	}
	bodyDescription struct {
		Description string                        `json:"description,omitempty"`
		Content     map[string]map[string]*schema `json:"content,omitempty"`
	}
)

var openAPIDocument = sync.OnceValues(func() ([]byte, error) { return marshal(describeRoutes()) })

func openAPI(*call, *none, *none) (json.RawMessage, error) { return openAPIDocument() }

func describeRoutes() *document {
	d := &document{
		OpenAPI: "3.1.0",
		Info:    map[string]string{"title": "caddy-webhooks", "version": "1"},
		Paths:   map[string]map[string]*operation{},
		Components: components{Schemas: map[string]*schema{}, SecuritySchemes: map[string]map[string]string{
			"operator":    {"type": "http", "scheme": "bearer", "description": "A token of webhook_admin or webhook_dispatch."},
			"application": {"type": "http", "scheme": "bearer", "description": "One application's token, with the capability that is named."},
		}},
	}
	for _, r := range routes {
		if d.Paths[r.path] == nil {
			d.Paths[r.path] = map[string]*operation{}
		}
		d.Paths[r.path][strings.ToLower(r.method)] = d.Components.describe(r)
	}
	return d
}

func (c *components) describe(r *route) *operation {
	o := &operation{ID: r.id, Summary: r.summary, Security: []map[string][]string{}, Parameters: c.parameters(r), Responses: map[string]*bodyDescription{
		"422":     jsonContent("A field is wrong", c.output(reflect.TypeFor[validationOut]())),
		"default": jsonContent("Refused, or failed", c.output(reflect.TypeFor[problemOut]())),
	}}
	if r.needs != public {
		for _, role := range manage.Roles {
			if role.Capabilities()&r.needs != 0 {
				o.Security = append(o.Security, map[string][]string{"operator": {string(role)}})
			}
		}
	}
	if r.needs&manage.AppTokenCapabilities != 0 {
		o.Security = append(o.Security, map[string][]string{"application": {r.needs.String()}})
	}
	if len(r.body.fields) > 0 {
		o.Request = jsonContent("", c.request(r))
	} else if r.hasBody() {
		o.Request = jsonContent("", limits["payload"])
	}
	answer := &bodyDescription{Description: "Done"}
	if r.status != http.StatusNoContent {
		answer = jsonContent(http.StatusText(r.status), c.output(r.answer))
	}
	if o.Responses[strconv.Itoa(r.status)] = answer; r.mayCreate {
		o.Responses["201"] = jsonContent("Created", c.output(r.answer))
	}
	return o
}

// request describes a route's JSON body. The batch route's form describes one item, so it is wrapped in an
// array.
func (c *components) request(r *route) *schema {
	if r.answer != reflect.TypeFor[[]*messageOut]() {
		return c.object(r.body)
	}
	return &schema{Type: []string{"array"}, Items: c.object(r.body), MaxItems: manage.MaxBatch,
		Description: fmt.Sprintf("At most %d bytes.", manage.MaxBatchBytes)}
}

func (c *components) parameters(r *route) (all []parameter) {
	for _, segment := range r.segments {
		if segment[0] == '{' {
			all = append(all, parameter{strings.Trim(segment, "{}"), "path", true, &schema{Type: []string{"string"}}})
		}
	}
	for _, f := range r.query.fields {
		if s := c.input(f); s != nil {
			all = append(all, parameter{f.name, "query", false, s})
		}
	}
	if r.method == http.MethodPost {
		all = append(all, parameter{keyHeader, "header", false, &schema{Type: []string{"string"}, MaxLength: maxKey}})
	}
	return all
}

func jsonContent(description string, s *schema) *bodyDescription {
	return &bodyDescription{description, map[string]map[string]*schema{"application/json": {"schema": s}}}
}
