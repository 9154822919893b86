package console

import (
	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

const pageSize = 25

// A pager has the links to a list's other pages. Either may be empty.
type pager struct{ First, Next string }

func (v *visit) listPage() paging.Page { return v.pageAt("after") }

func newPager[T any](v *visit, list paging.List[T]) pager { return pagerAt(v, "after", list) }

// pageAt and pagerAt are for a page with several lists, each of which has its own query parameter for its
// position.
func (v *visit) pageAt(parameter string) paging.Page {
	return paging.Page{Limit: pageSize, Iterator: v.r.FormValue(parameter)}
}

func pagerAt[T any](v *visit, parameter string, list paging.List[T]) (p pager) {
	if v.r.FormValue(parameter) != "" {
		p.First = v.currentURL(parameter, "")
	}
	if !list.Done {
		p.Next = v.currentURL(parameter, list.Next)
	}
	return p
}

// allPages reads every page of a list. Use it only for a list whose length is limited in some other way.
func allPages[T any](list func(paging.Page) (paging.List[T], error)) (all []T, err error) {
	for page := (paging.Page{Limit: manage.MaxLimit, Order: paging.Ascending}); ; {
		some, err := list(page)
		if all = append(all, some.Items...); err != nil || some.Done {
			return all, err
		}
		page.Iterator = some.Next
	}
}
