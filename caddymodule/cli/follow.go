package cli

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	pollInterval = 500 * time.Millisecond
	// lookBack is how far before the newest item seen each poll starts. Items can appear out of order: a
	// receipt is listed a moment after its timestamp, and the nodes of a cluster commit in any order.
	lookBack = 5 * time.Second
)

// A follower polls one of the API's lists, and returns each new item once.
type follower struct {
	g     *gatewayClient
	path  string
	query url.Values
	// windowed is set if the list takes the parameter "after".
	windowed bool

	seen   map[string]bool // by id; nil before the first poll
	newest time.Time
}

// An item is one entry of a list.
type item struct {
	ID        string
	Timestamp time.Time
	json      json.RawMessage
}

// poll returns the items that have been added since the last poll. The first poll returns none, and only
// records what is there. All times come from the gateway, so this machine's clock does not matter.
func (f *follower) poll() (added []item, err error) {
	first := f.seen == nil
	if first && f.windowed {
		if f.newest, err = f.newestTime(); err != nil {
			return nil, err
		}
	}
	query := maps.Clone(f.query)
	if f.windowed && !f.newest.IsZero() {
		query.Set("after", f.newest.Add(-lookBack).Format(time.RFC3339Nano))
	}
	all, err := listOf[json.RawMessage](f.g, f.path, query)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, text := range all {
		it := item{json: text}
		if err := json.Unmarshal(text, &it); err != nil {
			return nil, err
		}
		if !f.seen[it.ID] && !first {
			added = append(added, it)
		}
		if seen[it.ID] = true; it.Timestamp.After(f.newest) {
			f.newest = it.Timestamp
		}
	}
	f.seen = seen
	return added, nil
}

func (f *follower) newestTime() (time.Time, error) {
	var newest []item
	answer, err := f.g.list(f.path, url.Values{"with_content": {"false"}}, 1)
	if err != nil || json.Unmarshal(answer, &newest) != nil || len(newest) == 0 {
		return time.Time{}, err
	}
	return newest[0].Timestamp, nil
}

// follow calls each with the followers' new items, oldest first, until each fails or the process is
// interrupted. It prints began once the first poll has succeeded. From then on it retries while the
// gateway is unreachable.
func follow(cmd *cobra.Command, began string, each func(item) error, followers ...*follower) error {
	for _, f := range followers {
		if _, err := f.poll(); err != nil {
			return err
		}
	}
	cmd.PrintErrln(printable(began))
	for failing := false; ; {
		time.Sleep(pollInterval)
		var added []item
		var failure error
		for _, f := range followers {
			some, err := f.poll()
			added, failure = append(added, some...), cmp.Or(failure, err)
		}
		if failure != nil && !failing {
			cmd.PrintErrln("Trying again:", failure)
		}
		failing = failure != nil
		slices.SortFunc(added, func(a, b item) int { return cmp.Compare(idOrder(a.ID), idOrder(b.ID)) })
		for _, it := range added {
			if err := each(it); err != nil {
				return err
			}
		}
	}
}

// idOrder returns the part of an id that sorts by time.
func idOrder(id string) string { return id[strings.IndexByte(id, '_')+1:] }
