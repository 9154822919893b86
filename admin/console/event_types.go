package console

import (
	"net/http"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// These pages serve both signed-in visitors and the public catalogue.

type eventTypesView struct {
	Types []*store.EventType
	Pager pager
}

func (v *visit) eventTypes() error {
	list, err := v.session.EventTypes(v.r.Context(), store.EventTypeFilter{}, paging.Page{Limit: manage.MaxLimit, Iterator: v.r.FormValue("after")})
	if err != nil {
		return err
	}
	return v.render(page{Name: "event_types", Title: "Event types", Tab: "event-types"}, eventTypesView{list.Items, newPager(v, list)})
}

type eventTypeView struct {
	*store.EventType
	Versions []versionView
}

type versionView struct {
	Name     string
	Schema   body
	Examples []body
}

func (v *visit) eventType() error {
	t, err := v.session.EventType(v.r.Context(), v.r.PathValue("name"))
	if err == nil && t.Archived {
		err = &manage.Problem{Status: http.StatusNotFound, Detail: "there is no such event type"}
	}
	if err != nil {
		return err
	}
	view := eventTypeView{EventType: t}
	for _, version := range manage.SchemaVersions(t.Schemas) {
		shown := versionView{Name: version.Name, Schema: newBody(version.Schema, manage.MaxSchemas)}
		for _, example := range version.Examples {
			shown.Examples = append(shown.Examples, newBody(example, manage.MaxSchemas))
		}
		view.Versions = append(view.Versions, shown)
	}
	return v.render(page{Name: "event_type", Title: t.Name, Tab: "event-types"}, view)
}

func (v *visit) verifying() error {
	return v.render(page{Name: "verifying", Title: "Verifying webhooks", Tab: "verifying"}, v.session.Signing())
}

// catalogue returns every event type, to offer in a form.
func (v *visit) catalogue() ([]*store.EventType, error) {
	return allPages(func(p paging.Page) (paging.List[*store.EventType], error) {
		return v.session.EventTypes(v.r.Context(), store.EventTypeFilter{}, p)
	})
}
