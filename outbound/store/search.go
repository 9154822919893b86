package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// searchedAtOnce is how many names one query of a search reads.
const searchedAtOnce = 2000

// SearchMessages is FindMessage across all applications, which may have used the same event id.
func (s *Store) SearchMessages(ctx context.Context, ref string, p paging.Page) (list paging.List[*MessageRecord], err error) {
	if !outbound.ValidName(ref) {
		return paging.List[*MessageRecord]{Done: true}, nil
	}
	id := parseMessageRef(ref)
	list, err = paging.ByID(outbound.ApplicationIDs, paging.Window{}, func(m *MessageRecord) outbound.ID { return m.Application },
		func(at paging.Span, n int) ([]*MessageRecord, error) {
			return database.All(s.db.Read(ctx), scanMessageRecord, selectMessageRecords+
				`WHERE event_id = ? AND application >= ? AND application < ? AND id <> ?`+at.OrderBy("application"), ref, at.From, at.Until, id, n)
		}).Walk(p)
	if err != nil || p.Iterator != "" {
		return list, err
	}
	own, err := database.All(s.db.Read(ctx), scanMessageRecord, selectMessageRecords+`WHERE id = ?`, id)
	list.Items = append(own, list.Items...)
	return list, err
}

// SearchApplications lists those with the text in their name or uid, in any case,
// newest first. One that has the text as its id or uid leads the first page.
func (s *Store) SearchApplications(ctx context.Context, text string, p paging.Page) (list paging.List[*outbound.Application], err error) {
	named, err := s.Application(ctx, text)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return list, err
	}
	l := paging.ByID(outbound.ApplicationIDs, paging.Window{}, func(a *outbound.Application) outbound.ID { return a.ID },
		func(at paging.Span, n int) ([]*outbound.Application, error) {
			return s.applicationsWith(ctx, text, at, n)
		})
	l.Keep = func(a *outbound.Application) bool { return named == nil || a.ID != named.ID }
	if list, err = l.Walk(p); named != nil && p.Iterator == "" {
		list.Items = slices.Insert(list.Items, 0, named)
	}
	return list, err
}

// applicationsWith returns the first n matches in a span, without their metadata. It
// compares here, because both databases know only the case of ASCII in these columns.
func (s *Store) applicationsWith(ctx context.Context, text string, at paging.Span, n int) (found []*outbound.Application, err error) {
	folder := cases.Fold()
	fold := func(text string) string { return folder.String(norm.NFKC.String(text)) }
	text = fold(text)
	for read := searchedAtOnce; read == searchedAtOnce && len(found) < n && err == nil; {
		read = 0
		err = s.db.Read(ctx).Query(`SELECT id, coalesce(uid, ''), name FROM applications WHERE id >= ? AND id < ?`+at.OrderBy("id"), func(r database.Row) error {
			var a outbound.Application
			err := r.Scan(&a.ID, &a.UID, &a.Name)
			if read++; at.Descending {
				at.Until = a.ID
			} else {
				at.From = a.ID + 1
			}
			if strings.Contains(fold(a.Name), text) || strings.Contains(strings.ToLower(a.UID), text) {
				found = append(found, &a)
			}
			return err
		}, at.From, at.Until, searchedAtOnce)
	}
	return found, err
}
