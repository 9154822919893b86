package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// readOnlyFields are fields of a response that a caller cannot set. A request may repeat them, so that what a
// GET returned can be sent back, and they are ignored.
type readOnlyFields struct {
	ID        opt[echoed] `in:"id"`
	CreatedAt opt[echoed] `in:"createdAt"`
	UpdatedAt opt[echoed] `in:"updatedAt"`
}

type applicationPatch struct {
	Name     opt[string]            `in:"name" limit:"label"`
	UID      opt[string]            `in:"uid,nonempty" limit:"name"`
	Metadata opt[map[string]string] `in:"metadata" limit:"metadata"`
	readOnlyFields
}

type applicationIn struct {
	Name     opt[string]            `in:"name,required" limit:"label"`
	UID      opt[string]            `in:"uid,nonempty" limit:"name"`
	Metadata opt[map[string]string] `in:"metadata" limit:"metadata"`
	readOnlyFields
}

// fields returns nil for an application that was not given.
func (in *applicationIn) fields() *manage.ApplicationFields {
	if in == nil {
		return nil
	}
	return &manage.ApplicationFields{Name: in.Name.patch(), UID: in.UID.patch(), Metadata: in.Metadata.patch()}
}

type applicationOut struct {
	ID        string            `json:"id"`
	UID       *string           `json:"uid"`
	Name      string            `json:"name"`
	Metadata  map[string]string `json:"metadata"`
	CreatedAt time.Time         `json:"createdAt"`
	UpdatedAt time.Time         `json:"updatedAt"`
}

func showApplication(a *outbound.Application) applicationOut {
	return applicationOut{outbound.ApplicationIDs.Format(a.ID), orNull(a.UID), a.Name, orEmpty(a.Metadata), a.ID.Time(), a.Updated}
}

type createApplicationQuery struct {
	GetIfExists opt[bool] `in:"get_if_exists"`
}

func createApplication(c *call, q *createApplicationQuery, in *applicationIn) (applicationOut, error) {
	a, created, err := c.CreateApplication(c.ctx, *in.fields(), q.GetIfExists.value)
	c.created = created
	return shown(showApplication)(a, err)
}

type applicationsQuery struct {
	pageQuery
	NoEndpoints       opt[unsupported] `in:"exclude_apps_with_no_endpoints"`
	DisabledEndpoints opt[unsupported] `in:"exclude_apps_with_disabled_endpoints"`
	PlayEndpoints     opt[unsupported] `in:"exclude_apps_with_svix_play_endpoints"`
}

func listApplications(c *call, q *applicationsQuery, _ *none) (listOut[applicationOut], error) {
	list, err := c.Applications(c.ctx, q.page())
	return showList(list, showApplication), err
}

func getApplication(c *call, _, _ *none) (applicationOut, error) {
	return shown(showApplication)(c.Application(c.ctx, c.path.app))
}

func putApplication(c *call, _ *none, in *applicationIn) (applicationOut, error) {
	a, created, err := c.PutApplication(c.ctx, c.path.app, *in.fields())
	c.created = created
	return shown(showApplication)(a, err)
}

func patchApplication(c *call, _ *none, in *applicationPatch) (applicationOut, error) {
	return shown(showApplication)(c.UpdateApplication(c.ctx, c.path.app, *(*applicationIn)(in).fields()))
}

func deleteApplication(c *call, _, _ *none) (none, error) {
	return none{}, c.DeleteApplication(c.ctx, c.path.app)
}
