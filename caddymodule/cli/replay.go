package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
)

func init() { subcommands = append(subcommands, replayCommand) }

type replayFilter struct {
	period
	EventTypes []string `json:"eventTypes,omitempty"`
	Status     string   `json:"status,omitempty"`
}

func replayCommand() *cobra.Command {
	var c replayFilter
	var count, wait bool
	cmd := &cobra.Command{
		Use:   "replay <source> [<destination>] --since <when>",
		Short: "Sends a source's stored webhooks to a destination again",
		Long: `Sends queued webhooks again, those that were delivered too. The gateway goes on
with it after this command has ended, and after a restart. The destination may be
left out if the source has only one.`,
		Example: `  caddy webhooks replay stripe --since 1h --count
  caddy webhooks replay stripe billing --since 1h --type 'invoice.*' --wait`,
		Args: cobra.RangeArgs(1, 2),
	}
	cmd.Flags().StringVar(&c.Since, "since", "", "only webhooks that arrived since this time, date or duration ago (90m, 3d); required")
	cmd.Flags().StringVar(&c.Until, "until", "", "only webhooks that arrived up to this time, date or duration ago")
	cmd.Flags().StringSliceVar(&c.EventTypes, "type", nil, "only these event types, or families such as invoice.*")
	cmd.Flags().StringVar(&c.Status, "status", "", "only one of: "+strings.Join(store.ReplayStatuses, ", "))
	cmd.Flags().BoolVar(&count, "count", false, "send nothing, and print how many webhooks would be sent")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until all are scheduled, and tell how many")
	return withGateway(cmd, func(g *gatewayClient, args []string) (err error) {
		if c.period, err = parsePeriod(c.Since, c.Until); err != nil {
			return err
		}
		path, err := g.destinationPath(args)
		if err != nil {
			return err
		}
		if count {
			return g.countReplay(path+"/replay", c)
		}
		body, _ := json.Marshal(c) // strings always encode
		return g.startTask(path+"/replay", body, wait)
	})
}

func (g *gatewayClient) countReplay(path string, c replayFilter) error {
	query := url.Values{"since": {c.Since}, "until": {c.Until}, "event_types": c.EventTypes, "status": {c.Status}}
	answer, err := g.call(http.MethodGet, path+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	type countRow struct {
		Count int
		Exact bool
	}
	return show(g, answer, func(c countRow) [][]string {
		if c.Exact {
			return [][]string{{fmt.Sprint(c.Count)}}
		}
		return [][]string{{fmt.Sprint("at least ", c.Count)}}
	})
}
