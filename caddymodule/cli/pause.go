package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func init() { subcommands = append(subcommands, pauseCommand, resumeCommand) }

type destinationRow struct {
	Name                     string
	Paused                   bool
	Pending, Held, Abandoned int64
	Oldest                   time.Time
}

func pauseCommand() *cobra.Command {
	return setPausedCommand(true, &cobra.Command{
		Use:   "pause <source> [<destination>]",
		Short: "Stops delivering queued webhooks to a destination",
		Long: `Webhooks are still accepted, and wait until "resume". A pause outlasts reloads and
restarts. The destination may be left out if the source has only one.`,
		Example: "  caddy webhooks pause stripe billing",
	})
}

func resumeCommand() *cobra.Command {
	return setPausedCommand(false, &cobra.Command{
		Use:     "resume <source> [<destination>]",
		Short:   "Ends a destination's pause",
		Example: "  caddy webhooks resume stripe billing",
	})
}

func setPausedCommand(paused bool, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.RangeArgs(1, 2)
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		path, err := g.destinationPath(args)
		if err != nil {
			return err
		}
		answer, err := g.call(http.MethodPatch, path, fmt.Appendf(nil, `{"paused":%t}`, paused))
		if err != nil {
			return err
		}
		return show(g, answer, func(d destinationRow) [][]string {
			return [][]string{{"DESTINATION", "PAUSED", "PENDING", "HELD", "ABANDONED", "OLDEST"},
				{d.Name, fmt.Sprint(d.Paused), fmt.Sprint(d.Pending), fmt.Sprint(d.Held), fmt.Sprint(d.Abandoned), timeCell(d.Oldest)}}
		})
	})
}

// destinationPath returns the API path of a destination. args is a source and a destination, or only a
// source if that has exactly one destination.
func (g *gatewayClient) destinationPath(args []string) (string, error) {
	if len(args) == 2 {
		return apiPath("/source/%s/destination/%s", args...), nil
	}
	all, err := listOf[destinationRow](g, apiPath("/source/%s/destination", args...), url.Values{})
	var names []string
	for _, d := range all {
		names = append(names, d.Name)
	}
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", errors.New("the source has no destination: only webhook_queue makes one")
	case len(names) > 1:
		return "", errors.New(printable("name one of the source's destinations: " + strings.Join(names, ", ")))
	}
	return apiPath("/source/%s/destination/%s", args[0], names[0]), nil
}
