package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func init() { subcommands = append(subcommands, messagesCommand, attemptsCommand) }

// deliveryStates are the words for the API's statuses, in the order of their numbers.
var deliveryStates = []string{"delivered", "pending", "abandoned", "sending", "held"}

// historyFlags narrow a list of messages, attempts or receipts.
type historyFlags struct {
	endpoint, since string
	eventTypes      []string
	limit           int
}

func (f *historyFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.endpoint, "endpoint", "", "only those of this endpoint")
	f.addListFlags(cmd)
}

func (f *historyFlags) addListFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.since, "since", "", "only those since this time, date or duration ago (90m, 3d)")
	cmd.Flags().StringSliceVar(&f.eventTypes, "type", nil, "only these event types, or families such as invoice.*")
	cmd.Flags().IntVar(&f.limit, "limit", 50, "the most to list, or 0 for all")
}

func (f *historyFlags) query() (url.Values, error) {
	query := url.Values{"event_types": f.eventTypes}
	if f.since == "" {
		return query, nil
	}
	after, err := parseWhen("since", f.since)
	query.Set("after", after)
	return query, err
}

type messageRow struct {
	ID, EventType, EventID string
	Timestamp, NextAttempt time.Time
	Status                 uint
}

func messagesCommand() *cobra.Command {
	var flags historyFlags
	var state string
	cmd := &cobra.Command{
		Use:     "messages <app>",
		Short:   "Lists an application's messages, newest first",
		Long:    "Lists an application's messages, newest first. With --endpoint, it tells where each one's delivery stands.",
		Example: "  caddy webhooks messages acme --endpoint main --state held",
		Args:    cobra.ExactArgs(1),
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&state, "state", "", "with --endpoint, only one of: "+strings.Join(deliveryStates, ", "))
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		query, err := flags.query()
		if err != nil {
			return err
		}
		path, columns := apiPath("/app/%s/msg", args...), 4
		if flags.endpoint != "" {
			path, columns = apiPath("/app/%s/endpoint/%s/msg", args[0], flags.endpoint), 6
		}
		if status := slices.Index(deliveryStates, state); status >= 0 && flags.endpoint != "" {
			query.Set("status", strconv.Itoa(status))
		} else if state != "" {
			return errors.New("--state needs --endpoint, and one of: " + strings.Join(deliveryStates, ", "))
		}
		query.Set("with_content", strconv.FormatBool(g.asJSON))
		answer, err := g.list(path, query, flags.limit)
		if err != nil {
			return err
		}
		return show(g, answer, func(messages []messageRow) [][]string {
			rows := [][]string{[]string{"ID", "PUBLISHED", "EVENT TYPE", "EVENT ID", "STATE", "NEXT ATTEMPT"}[:columns]}
			for _, m := range messages {
				row := []string{m.ID, timeCell(m.Timestamp), m.EventType, m.EventID, deliveryStates[m.Status], timeCell(m.NextAttempt)}
				rows = append(rows, row[:columns])
			}
			return rows
		})
	})
}

type attemptRow struct {
	MsgID, EndpointID, Response, Cause     string
	Timestamp                              time.Time
	ResponseStatusCode, ResponseDurationMs int
}

// resultCells are the columns RESULT, TOOK and RESPONSE.
func (a attemptRow) resultCells() []string {
	return []string{cmp.Or(a.Cause, strconv.Itoa(a.ResponseStatusCode)), fmt.Sprint(a.ResponseDurationMs, "ms"), strings.TrimSpace(fmt.Sprintf("%.120s", a.Response))}
}

func attemptRows(attempts []attemptRow) [][]string {
	rows := [][]string{{"TIME", "MESSAGE", "ENDPOINT", "RESULT", "TOOK", "RESPONSE"}}
	for _, a := range attempts {
		rows = append(rows, append([]string{timeCell(a.Timestamp), a.MsgID, a.EndpointID}, a.resultCells()...))
	}
	return rows
}

func attemptsCommand() *cobra.Command {
	var flags historyFlags
	var failed bool
	cmd := &cobra.Command{
		Use:   "attempts <app> [<message>]",
		Short: "Lists the attempts of a message or an endpoint, newest first",
		Long:  "Lists attempts, newest first. A message is named by its id, its event id or a delivery's webhook-id.",
		Example: `  caddy webhooks attempts acme msg_0Abc123Def4
  caddy webhooks attempts acme --endpoint main --failed`,
		Args: cobra.RangeArgs(1, 2),
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&failed, "failed", false, "only those that failed")
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		query, err := flags.query()
		if err != nil {
			return err
		}
		path := apiPath("/app/%s/attempt/endpoint/%s", args[0], flags.endpoint)
		if len(args) == 2 {
			path = apiPath("/app/%s/attempt/msg/%s", args...)
			query.Set("endpoint_id", flags.endpoint)
		} else if flags.endpoint == "" {
			return errors.New("name a message, or an endpoint with --endpoint")
		}
		if failed {
			query.Set("status", "2")
		}
		answer, err := g.list(path, query, flags.limit)
		if err != nil {
			return err
		}
		return show(g, answer, attemptRows)
	})
}
