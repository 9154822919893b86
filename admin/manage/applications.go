package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// ApplicationFields are the fields of an application that a caller can set. A nil field keeps the stored
// value, and a pointer to the zero value clears it.
type ApplicationFields struct {
	Name, UID *string
	Metadata  *map[string]string
	// IfUpdated is for optimistic locking. If it is not nil and differs from the application's Updated time, the
	// update fails with ErrChangedMeanwhile.
	IfUpdated *time.Time
}

func (f ApplicationFields) check() error {
	if f.Name != nil && strings.TrimSpace(*f.Name) == "" {
		return Invalid("name", "is required")
	}
	if outbound.Reserved(valueOrZero(f.UID)) {
		return Invalid("uid", "is reserved for the gateway's own use")
	}
	return cmp.Or(checkLine("name", valueOrZero(f.Name)), checkUID("uid", valueOrZero(f.UID)), checkMetadata(valueOrZero(f.Metadata)))
}

func (f ApplicationFields) build() (*outbound.Application, error) {
	f.Name = clearIfAbsent(f.Name)
	return &outbound.Application{Name: *f.Name, UID: valueOrZero(f.UID), Metadata: valueOrZero(f.Metadata)}, f.check()
}

var errApplicationDeclared = conflict("declared_in_config", "",
	"the config declares an endpoint of this application: take that out before deleting it or changing its uid")

// configDeclares reports whether the config declares the endpoint of a with this uid. With an empty uid, it
// reports whether the config declares any endpoint of a.
func (s *Session) configDeclares(a *outbound.Application, uid string) bool {
	return slices.ContainsFunc(s.service.Settings().Endpoints, func(d outbound.Declaration) bool {
		return (d.Application == a.UID || d.Application == outbound.ApplicationIDs.Format(a.ID)) && (uid == "" || d.UID == uid)
	})
}

// Applications lists the applications, including the gateway's own.
func (s *Session) Applications(ctx context.Context, p paging.Page) (list paging.List[*outbound.Application], err error) {
	if err := cmp.Or(s.Require(ViewAll), checkPage(&p)); err != nil {
		return list, err
	}
	return s.store.ListApplications(ctx, p)
}

// Application finds an application by its id or uid.
func (s *Session) Application(ctx context.Context, app string) (*outbound.Application, error) {
	return s.application(ctx, ViewBase, app)
}

// CreateApplication creates an application. If the uid is taken, it returns a conflict, unless getIfExists is
// set: then it returns the existing application unchanged.
func (s *Session) CreateApplication(ctx context.Context, f ApplicationFields, getIfExists bool) (a *outbound.Application, created bool, err error) {
	a, err = f.build()
	if err := cmp.Or(s.Require(Operate), err); err != nil {
		return nil, false, err
	}
	fresh := a
	ctx = s.withAuditFunc(ctx, func(tx *database.Tx) audit.Entry {
		if _, err := s.store.Application(tx.Context(), outbound.ApplicationIDs.Format(fresh.ID)); err != nil {
			return audit.Entry{} // nothing was created, because the uid was taken
		}
		return applicationEntry("application.create", fresh)
	})
	if a, created, err = s.store.EnsureApplication(ctx, fresh); err == nil && !created && !getIfExists {
		err = store.ErrExists
	}
	return a, created, orTaken(err, "uid", "application")
}

// checkNested validates the optional "application" object of another request, such as a publish.
func (f *ApplicationFields) checkNested() error {
	if f == nil {
		return nil
	}
	return Within("application", f.check())
}

// ensureApplication creates the application with the uid app, after another operation has not found it.
func (s *Session) ensureApplication(ctx context.Context, app string, f ApplicationFields) error {
	if f.UID = cmp.Or(f.UID, &app); *f.UID != app {
		return Within("application", Invalid("uid", "must be the one in the path"))
	}
	_, _, err := s.CreateApplication(ctx, f, true)
	return Within("application", err)
}

// UpdateApplication changes the fields that are given.
func (s *Session) UpdateApplication(ctx context.Context, app string, f ApplicationFields) (*outbound.Application, error) {
	a, err := s.writableApplication(ctx, Operate, app)
	if err := cmp.Or(err, f.check()); err != nil {
		return nil, err
	}
	var entry audit.Entry
	ctx = s.withAuditFunc(ctx, func(*database.Tx) audit.Entry { return entry })
	a, err = s.store.UpdateApplication(ctx, a.ID, func(a *outbound.Application) error {
		if f.IfUpdated != nil && !f.IfUpdated.Equal(a.Updated) {
			return ErrChangedMeanwhile
		}
		before := *a
		if f.UID != nil && *f.UID != a.UID && s.configDeclares(a, "") {
			return errApplicationDeclared
		}
		setIfGiven(&a.Name, f.Name)
		setIfGiven(&a.UID, f.UID)
		setIfGiven(&a.Metadata, f.Metadata)
		entry = applicationUpdateEntry(&before, a)
		return nil
	})
	return a, orTaken(orMissing(err, "application"), "uid", "application")
}

// PutApplication replaces an application, or creates it with app as its uid. Fields that are not given are
// cleared, except the uid.
func (s *Session) PutApplication(ctx context.Context, app string, f ApplicationFields) (*outbound.Application, bool, error) {
	f.Name, f.Metadata = clearIfAbsent(f.Name), clearIfAbsent(f.Metadata)
	a, err := s.UpdateApplication(ctx, app, f)
	if !IsNotFound(err) {
		return a, false, err
	}
	f.UID = new(cmp.Or(valueOrZero(f.UID), app))
	a, created, err := s.CreateApplication(ctx, f, *f.UID == app)
	if err == nil && !created { // a concurrent request created it first
		a, err = s.UpdateApplication(ctx, app, f)
	}
	return a, created, err
}

// DeleteApplication removes an application, with its endpoints, tokens and messages.
func (s *Session) DeleteApplication(ctx context.Context, app string) error {
	a, err := s.writableApplication(ctx, Operate, app)
	if err != nil {
		return err
	}
	if s.configDeclares(a, "") {
		return errApplicationDeclared
	}
	return orMissing(s.store.DeleteApplication(s.withAudit(ctx, applicationEntry("application.delete", a)), a.ID), "application")
}
