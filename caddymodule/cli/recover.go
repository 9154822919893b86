package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"
)

func init() { subcommands = append(subcommands, recoverCommand) }

func recoverCommand() *cobra.Command {
	var since, until string
	var heldOnly, wait bool
	cmd := &cobra.Command{
		Use:   "recover <app> <endpoint>",
		Short: "Sends an endpoint's held and abandoned deliveries again",
		Long: `Puts an enabled endpoint's held and abandoned deliveries on a fresh schedule.
The gateway goes on with it after this command has ended, and after a restart.`,
		Example: "  caddy webhooks recover acme main --since 3d --wait",
		Args:    cobra.ExactArgs(2),
	}
	cmd.Flags().StringVar(&since, "since", "1970-01-01", "only messages published since this time, date or duration ago (90m, 3d)")
	cmd.Flags().StringVar(&until, "until", "", "only messages published up to this time, date or duration ago")
	cmd.Flags().BoolVar(&heldOnly, "held-only", false, "send only the held deliveries, and not the abandoned ones")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until all are scheduled, and tell how many (needs the operator's token)")
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		window, err := parsePeriod(since, until)
		if err != nil {
			return err
		}
		operation := "/recover"
		if heldOnly {
			operation = "/replay-missing"
		}
		body, _ := json.Marshal(window) // strings always encode
		return g.startTask(apiPath("/app/%s/endpoint/%s", args...)+operation, body, wait)
	})
}
