package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
)

func init() { subcommands = append(subcommands, endpointsCommand, enableCommand, disableCommand) }

type endpointRow struct {
	ID, UID, URL, DisabledReason string
	EventTypes                   []string
}

func endpointRows(endpoints ...endpointRow) [][]string {
	rows := [][]string{{"ID", "UID", "STATE", "EVENT TYPES", "URL"}}
	for _, e := range endpoints {
		state := "enabled"
		if e.DisabledReason != "" {
			state = "disabled (" + e.DisabledReason + ")"
		}
		rows = append(rows, []string{e.ID, e.UID, state, cmp.Or(strings.Join(e.EventTypes, ","), "all"), e.URL})
	}
	return rows
}

func endpointsCommand() *cobra.Command {
	return withGateway(&cobra.Command{
		Use:     "endpoints <app>",
		Short:   "Lists an application's endpoints",
		Example: "  caddy webhooks endpoints acme",
		Args:    cobra.ExactArgs(1),
	}, func(g *gatewayClient, args []string) error {
		answer, err := g.list(apiPath("/app/%s/endpoint", args...), url.Values{"order": {"ascending"}}, 0)
		if err != nil {
			return err
		}
		return show(g, answer, func(all []endpointRow) [][]string { return endpointRows(all...) })
	})
}

func enableCommand() *cobra.Command {
	return setDisabledCommand(false, &cobra.Command{
		Use:   "enable <app> <endpoint>",
		Short: "Enables an endpoint",
		Long:  `Enables an endpoint for new messages. What was held meanwhile waits for "caddy webhooks recover".`,
	})
}

func disableCommand() *cobra.Command {
	return setDisabledCommand(true, &cobra.Command{
		Use:   "disable <app> <endpoint>",
		Short: "Disables an endpoint, and holds its deliveries",
	})
}

func setDisabledCommand(disable bool, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		answer, err := g.call(http.MethodPatch, apiPath("/app/%s/endpoint/%s", args...), fmt.Appendf(nil, `{"disabled":%t}`, disable))
		if err != nil {
			return err
		}
		return show(g, answer, func(e endpointRow) [][]string { return endpointRows(e) })
	})
}
