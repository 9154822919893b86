package api

import (
	"encoding/json"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
)

type importIn struct {
	Spec       opt[json.RawMessage] `in:"spec" limit:"spec"`
	SpecRaw    opt[string]          `in:"specRaw" limit:"specRaw"`
	DryRun     opt[bool]            `in:"dryRun"`
	ReplaceAll opt[bool]            `in:"replaceAll"`
	// OldDryRun is the older SDKs' name for DryRun.
	OldDryRun opt[bool] `in:"dry_run"`
}

type importOut struct {
	Data importResultOut `json:"data"`
}

type importResultOut struct {
	Modified []string      `json:"modified"`
	ToModify []importedOut `json:"to_modify,omitempty"`
	Archived []string      `json:"archived,omitempty"`
}

type importedOut struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Deprecated  bool            `json:"deprecated"`
	Group       *string         `json:"groupName"`
	Schemas     json.RawMessage `json:"schemas"`
}

func importEventTypes(c *call, _ *none, in *importIn) (out importOut, err error) {
	asked := manage.Import{Document: in.Spec.value, Field: "spec", DryRun: in.DryRun.value || in.OldDryRun.value, ReplaceAll: in.ReplaceAll.value}
	switch {
	case in.Spec.state == present && in.SpecRaw.state == present:
		return out, manage.Invalid("specRaw", "cannot be given together with spec")
	case in.SpecRaw.state == present:
		asked.Document, asked.Field = []byte(in.SpecRaw.value), "specRaw"
	case in.Spec.state != present:
		return out, manage.Invalid("spec", "is required, or else specRaw")
	}
	types, archived, err := c.ImportEventTypes(c.ctx, asked)
	out.Data.Archived = archived
	for _, t := range types {
		if out.Data.Modified = append(out.Data.Modified, t.Name); asked.DryRun {
			out.Data.ToModify = append(out.Data.ToModify, importedOut{t.Name, t.Description, t.Deprecated, orNull(t.Group), t.Schemas})
		}
	}
	return out, err
}
