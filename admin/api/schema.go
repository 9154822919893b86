package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	inboundstore "github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/jsonscan"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A schema is a JSON Schema.
type schema struct {
	Ref         string   `json:"$ref,omitempty"`
	Type        []string `json:"type,omitempty"`
	Format      string   `json:"format,omitempty"`
	Description string   `json:"description,omitempty"`
	Enum        any      `json:"enum,omitempty"` // a slice of numbers or of strings

	Pattern   string `json:"pattern,omitempty"`
	MaxLength int    `json:"maxLength,omitempty"`
	Minimum   *int   `json:"minimum,omitempty"`
	Maximum   int    `json:"maximum,omitempty"`

	Items    *schema `json:"items,omitempty"`
	MinItems int     `json:"minItems,omitempty"`
	MaxItems int     `json:"maxItems,omitempty"`

	Properties    map[string]*schema `json:"properties,omitempty"`
	Required      []string           `json:"required,omitempty"`
	Names         *schema            `json:"propertyNames,omitempty"`
	Values        *schema            `json:"additionalProperties,omitempty"`
	MaxProperties int                `json:"maxProperties,omitempty"`
}

const maxSeconds = int(manage.MaxLifetime / time.Second)

// limits are the constraints that a field's "limit" tag can name. They only document the API: package manage
// enforces them.
var limits = map[string]*schema{
	"actorType":      {Enum: []string{"token", "link"}},
	"pem":            {Description: fmt.Sprintf("PEM text of at most %d bytes.", outbound.MaxPEM)},
	"clientId":       {MaxLength: outbound.MaxClientID},
	"clientSecret":   {MaxLength: outbound.MaxClientSecret},
	"scopes":         {MaxItems: outbound.MaxScopes, Items: &schema{Pattern: outbound.ScopePattern, MaxLength: outbound.MaxScope}},
	"legacySecret":   {MaxLength: manage.MaxLegacySecret},
	"timeout":        {Minimum: new(0), Maximum: int(outbound.MaxTimeout / time.Second)},
	"name":           {Pattern: `^[a-zA-Z0-9._-]+$`, MaxLength: outbound.MaxName},
	"label":          {MaxLength: manage.MaxLabel},
	"description":    {MaxLength: manage.MaxDescription},
	"url":            {Format: "uri", MaxLength: outbound.MaxURL},
	"secret":         {Description: fmt.Sprintf("whsec_ and %d to %d bytes in base64.", manage.MinSecretBytes, manage.MaxSecretBytes)},
	"payload":        {Description: fmt.Sprintf("At most max_payload bytes, and as JSON %d levels deep.", jsonscan.MaxDepth)},
	"schemas":        {Type: []string{"object"}, Description: fmt.Sprintf("A JSON Schema for each version, in at most %d bytes.", manage.MaxSchemas)},
	"contentType":    {MaxProperties: 1, Names: &schema{Enum: []string{"content-type"}}, Values: &schema{MaxLength: manage.MaxLabel}},
	"metadata":       {MaxProperties: manage.MaxMetadata, Names: &schema{MaxLength: manage.MaxMetadataKey}, Values: &schema{MaxLength: manage.MaxMetadataValue}},
	"headers":        {MaxProperties: manage.MaxHeaders, Names: &schema{MaxLength: manage.MaxHeaderName}, Values: &schema{MaxLength: manage.MaxHeaderValue}},
	"headerNames":    {MaxItems: manage.MaxHeaders, Items: &schema{MaxLength: manage.MaxHeaderName}},
	"eventTypes":     {MaxItems: manage.MaxEventTypes, Items: &schema{Pattern: `^[a-zA-Z0-9._-]{1,256}(\.\*)?$`}},
	"channel":        {Pattern: `^[a-zA-Z0-9._:+-]+$`, MaxLength: outbound.MaxName},
	"channels":       {MaxItems: manage.MaxChannels, Items: &schema{Pattern: `^[a-zA-Z0-9._:+-]+$`, MaxLength: outbound.MaxName}},
	"tag":            {Pattern: `^[a-zA-Z0-9._/\\#-]+$`, MaxLength: outbound.MaxName},
	"tags":           {MaxItems: manage.MaxTags, Items: &schema{Pattern: `^[a-zA-Z0-9._/\\#-]+$`, MaxLength: outbound.MaxName}},
	"deliverAt":      {Description: fmt.Sprintf("At most %d days ahead.", manage.MaxDelay/(24*time.Hour))},
	"retentionDays":  {Minimum: new(1), Maximum: int(manage.MaxPayloadRetention / (24 * time.Hour))},
	"retentionHours": {Minimum: new(1), Maximum: int(manage.MaxPayloadRetention / time.Hour)},
	"messages":       {MaxItems: manage.MaxExpunged, Items: &schema{Pattern: `^[a-zA-Z0-9._-]+$`, MaxLength: outbound.MaxName}},
	"expunged":       {Values: &schema{Enum: []string{resultExpunged, resultNotFound}}},
	"spec":           {Type: []string{"object"}, Description: fmt.Sprintf("An OpenAPI document with 1 to %d webhooks.", manage.MaxImported)},
	"specRaw":        {Description: "In place of spec, its text in JSON or YAML."},
	"sessions":       {MaxItems: manage.MaxSessions, Items: &schema{MaxLength: manage.MaxLabel}},
	"capabilities":   {Items: &schema{Enum: strings.Split(manage.AppTokenCapabilities.String(), ",")}},
	"throttleRate":   {Minimum: new(0), Maximum: manage.MaxThrottleRate},
	"version":        {Minimum: new(1), Maximum: 1},
	"index":          {Minimum: new(0)},
	"delay":          {Minimum: new(0), Maximum: maxSeconds},
	"lifetime":       {Minimum: new(1), Maximum: maxSeconds},
	"limit":          {Minimum: new(1), Maximum: manage.MaxLimit},
	"order":          {Enum: []paging.Order{paging.Ascending, paging.Descending}},
	"status":         {Minimum: new(0), Maximum: len(statusTexts) - 1},
	"statusText":     {Enum: statusTexts},
	"statusClass":    {Enum: []int{0, 100, 200, 300, 400, 500}},
	"inboundTypes":   {MaxItems: manage.MaxEventTypes, Items: &schema{Pattern: `^[a-zA-Z0-9._:/-]{1,256}\*?$`}},
	"outcome":        {Enum: inbound.Outcomes},
	"outcomes":       {Items: &schema{Enum: inbound.Outcomes}},
	"deliveryStatus": {Enum: append([]string{"held"}, inbound.States...)},
	"destination":    {Description: "The name of another of the source's destinations."},
	"tenantSecrets":  {MaxItems: manage.MaxTenantSecrets, Items: &schema{MaxLength: manage.MaxTenantSecret}},
	"replayStatus":   {Enum: inboundstore.ReplayStatuses},
	"encoding":       {Enum: []string{"json", "text", "base64"}},
	"base64":         {Enum: []string{"base64"}},
	"triggerType":    {Minimum: new(0), Maximum: 1},
}

// schemaFor returns the schema of the Go type t, with the constraints in limit, which may be nil. It calls
// structure for the schema of a struct.
func schemaFor(t reflect.Type, limit *schema, structure func(reflect.Type) *schema) *schema {
	s := *cmp.Or(limit, &schema{})
	switch {
	case t == reflect.TypeFor[json.RawMessage]():
	case t == reflect.TypeFor[time.Time]():
		s.Type, s.Format = []string{"string"}, "date-time"
	case t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct && t.Elem() != reflect.TypeFor[time.Time](), t.Kind() == reflect.Struct:
		return structure(t)
	case t.Kind() == reflect.Pointer:
		return nullable(schemaFor(t.Elem(), limit, structure))
	case t.Kind() == reflect.Slice:
		s.Type, s.Items = []string{"array"}, schemaFor(t.Elem(), s.Items, structure)
	case t.Kind() == reflect.Map:
		s.Type, s.Values = []string{"object"}, schemaFor(t.Elem(), s.Values, structure)
	case t.Kind() == reflect.String:
		s.Type = []string{"string"}
	case t.Kind() == reflect.Bool:
		s.Type = []string{"boolean"}
	default:
		s.Type = []string{"integer"}
	}
	return &s
}

func nullable(s *schema) *schema {
	if s.Type != nil {
		s.Type = []string{s.Type[0], "null"}
	}
	return s
}

// input describes a field of a request. It returns nil for a field that is accepted and ignored, which the
// document leaves out.
func (c *components) input(f *formField) *schema {
	if f.kind == reflect.TypeFor[unsupported]() || f.kind == reflect.TypeFor[echoed]() {
		return nil
	}
	s := schemaFor(f.kind, limits[f.limit], func(t reflect.Type) *schema { return c.object(formOf(t)) })
	if f.nonempty && s.Items != nil {
		s.MinItems = 1
	}
	return s
}

func (c *components) object(f *form) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}}
	for _, field := range f.fields {
		switch property := c.input(field); {
		case field.required:
			s.Properties[field.name], s.Required = property, append(s.Required, field.name)
		case property != nil:
			s.Properties[field.name] = nullable(property)
		}
	}
	return s
}

// output describes a response. Each struct becomes a named component, except the page of a list.
func (c *components) output(t reflect.Type) *schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Slice && t != reflect.TypeFor[json.RawMessage]() {
		return schemaFor(t, nil, c.output)
	}
	if t.Kind() != reflect.Struct || t == reflect.TypeFor[none]() {
		return &schema{Type: []string{"object"}}
	}
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(t) {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			continue
		}
		s.Properties[name] = schemaFor(field.Type, limits[field.Tag.Get("limit")], c.output)
		if name == "eventTypes" || name == "filterTypes" || name == "channels" || name == "tags" {
			nullable(s.Properties[name]) // null is "no filter", or "none"
		}
		if option == "" {
			s.Required = append(s.Required, name)
		}
	}
	if strings.HasPrefix(t.Name(), "listOut") {
		return s
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	c.Schemas[name] = s
	return &schema{Ref: "#/components/schemas/" + name}
}
