package api

import (
	"cmp"
	"math"
	"reflect"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// endpointOptions are the fields that POST, PUT and PATCH of an endpoint share. An empty eventTypes or
// channels is refused, because a caller would expect it to match nothing and it would match everything.
type endpointOptions struct {
	UID          opt[string]            `in:"uid,nonempty" limit:"name"`
	Description  opt[string]            `in:"description" limit:"description"`
	Disabled     opt[bool]              `in:"disabled"`
	EventTypes   opt[[]string]          `in:"eventTypes,nonempty" limit:"eventTypes"`
	Channels     opt[[]string]          `in:"channels,nonempty" limit:"channels"`
	ThrottleRate opt[int]               `in:"throttleRate" limit:"throttleRate"`
	Metadata     opt[map[string]string] `in:"metadata" limit:"metadata"`
	Ordered      opt[bool]              `in:"ordered"`
	Timeout      opt[int]               `in:"timeoutSeconds" limit:"timeout"`
	LegacySecret opt[string]            `in:"legacySecret,nonempty" limit:"legacySecret"`

	// Older SDKs send these. filterTypes and rateLimit are their names for eventTypes and throttleRate.
	FilterTypes opt[[]string] `in:"filterTypes,nonempty" limit:"eventTypes"`
	RateLimit   opt[int]      `in:"rateLimit" limit:"throttleRate"`
	Version     opt[int]      `in:"version" limit:"version"`

	DisabledReason  opt[echoed] `in:"disabledReason"`
	HasLegacySecret opt[echoed] `in:"hasLegacySecret"`
	readOnlyFields
}

type endpointPatch struct {
	URL opt[string] `in:"url" limit:"url"`
	endpointOptions
}

type endpointUpsertIn struct {
	URL opt[string] `in:"url,required" limit:"url"`
	endpointOptions
}

type endpointIn struct {
	endpointUpsertIn
	Secret  opt[string]            `in:"secret" limit:"secret"`
	Headers opt[map[string]string] `in:"headers" limit:"headers"`
}

// fieldOrAlias returns the value of a field that also has an older name, in the form that opt.patch does.
func fieldOrAlias[T any](name string, field *opt[T], oldName string, old *opt[T]) (*T, error) {
	if field.state == present && old.state == present && !reflect.DeepEqual(field.value, old.value) {
		return nil, manage.Invalid(oldName, "is the older name of %s, and differs from it: give one of them", name)
	}
	return cmp.Or(field.given(), old.given(), field.patch(), old.patch()), nil
}

// apply runs an operation on the fields. If the caller used a field's older name, an error about that field
// uses it too.
func (in *endpointOptions) apply(url *opt[string], operation func(manage.EndpointFields) (*outbound.Endpoint, error)) (out endpointOut, err error) {
	eventTypes, typesErr := fieldOrAlias("eventTypes", &in.EventTypes, "filterTypes", &in.FilterTypes)
	rate, rateErr := fieldOrAlias("throttleRate", &in.ThrottleRate, "rateLimit", &in.RateLimit)
	if err := cmp.Or(typesErr, rateErr); err != nil {
		return out, err
	}
	if in.Version.state == present && in.Version.value != 1 {
		return out, manage.Invalid("version", "must be 1")
	}
	e, err := operation(manage.EndpointFields{
		URL: url.patch(), UID: in.UID.patch(), Description: in.Description.patch(), Disabled: in.Disabled.patch(),
		EventTypes: eventTypes, Channels: in.Channels.patch(), ThrottleRate: rate, Metadata: in.Metadata.patch(), Ordered: in.Ordered.patch(),
		TimeoutSeconds: in.Timeout.patch(), LegacySecret: in.LegacySecret.patch(),
	})
	if in.EventTypes.state != present {
		err = manage.RenameField(err, "eventTypes", "filterTypes")
	}
	if in.ThrottleRate.state != present {
		err = manage.RenameField(err, "throttleRate", "rateLimit")
	}
	return shown(showEndpoint)(e, err)
}

type endpointOut struct {
	ID              string                   `json:"id"`
	UID             *string                  `json:"uid"`
	URL             string                   `json:"url"`
	Description     string                   `json:"description"`
	Disabled        bool                     `json:"disabled"`
	DisabledReason  *outbound.DisabledReason `json:"disabledReason"`
	EventTypes      []string                 `json:"eventTypes"`
	Channels        []string                 `json:"channels"`
	ThrottleRate    *int                     `json:"throttleRate"`
	Metadata        map[string]string        `json:"metadata"`
	Ordered         bool                     `json:"ordered"`
	TimeoutSeconds  *int                     `json:"timeoutSeconds"`
	HasLegacySecret bool                     `json:"hasLegacySecret"`
	CreatedAt       time.Time                `json:"createdAt"`
	UpdatedAt       time.Time                `json:"updatedAt"`

	// The older names of the fields. Without them, an older SDK that reads an endpoint and writes it back would
	// clear its filter.
	FilterTypes []string `json:"filterTypes"`
	RateLimit   *int     `json:"rateLimit"`
	Version     int      `json:"version"`
}

func showEndpoint(e *outbound.Endpoint) endpointOut {
	return endpointOut{
		ID: outbound.EndpointIDs.Format(e.ID), UID: orNull(e.UID), URL: e.URL, Description: e.Description,
		Disabled: e.Disabled != outbound.Enabled, DisabledReason: orNull(e.Disabled),
		EventTypes: e.EventTypes, Channels: e.Channels, ThrottleRate: orNull(e.ThrottleRate), Metadata: orEmpty(e.Metadata),
		Ordered: e.Ordered, TimeoutSeconds: orNull(int(math.Ceil(e.Timeout.Seconds()))), HasLegacySecret: e.HasLegacySecret,
		CreatedAt: e.ID.Time(), UpdatedAt: e.Updated,
		FilterTypes: e.EventTypes, RateLimit: orNull(e.ThrottleRate), Version: 1,
	}
}

func createEndpoint(c *call, _ *none, in *endpointIn) (endpointOut, error) {
	return in.apply(&in.URL, func(f manage.EndpointFields) (*outbound.Endpoint, error) {
		f.Secret, f.Headers = in.Secret.given(), in.Headers.given()
		return c.CreateEndpoint(c.ctx, c.path.app, f)
	})
}

func listEndpoints(c *call, q *pageQuery, _ *none) (listOut[endpointOut], error) {
	list, err := c.Endpoints(c.ctx, c.path.app, q.page())
	return showList(list, showEndpoint), err
}

func getEndpoint(c *call, _, _ *none) (endpointOut, error) {
	return shown(showEndpoint)(c.Endpoint(c.ctx, c.path.app, c.path.endpoint))
}

func putEndpoint(c *call, _ *none, in *endpointUpsertIn) (endpointOut, error) {
	return in.apply(&in.URL, func(f manage.EndpointFields) (e *outbound.Endpoint, err error) {
		e, c.created, err = c.PutEndpoint(c.ctx, c.path.app, c.path.endpoint, f)
		return e, err
	})
}

func patchEndpoint(c *call, _ *none, in *endpointPatch) (endpointOut, error) {
	return in.apply(&in.URL, func(f manage.EndpointFields) (*outbound.Endpoint, error) {
		return c.UpdateEndpoint(c.ctx, c.path.app, c.path.endpoint, f)
	})
}

func deleteEndpoint(c *call, _, _ *none) (none, error) {
	return none{}, c.DeleteEndpoint(c.ctx, c.path.app, c.path.endpoint)
}
