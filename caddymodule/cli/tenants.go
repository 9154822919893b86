package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// maxSecretsInput is well above what a tenant's secrets may be, which the gateway checks.
const maxSecretsInput = 64 << 10

func init() { subcommands = append(subcommands, tenantsCommand) }

type tenantRow struct {
	Name                 string
	SecretCount          int
	CreatedAt, UpdatedAt time.Time
}

func tenantRows(tenants []tenantRow) [][]string {
	rows := [][]string{{"TENANT", "SECRETS", "CREATED", "UPDATED"}}
	for _, t := range tenants {
		rows = append(rows, []string{t.Name, strconv.Itoa(t.SecretCount), timeCell(t.CreatedAt), timeCell(t.UpdatedAt)})
	}
	return rows
}

func tenantsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tenants", Short: "Lists, sets and deletes the secrets of a source's tenants"}
	cmd.AddCommand(listTenantsCommand(), setTenantCommand(), deleteTenantCommand())
	return cmd
}

func listTenantsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list <source>", Short: "Lists a source's tenants, without their secrets", Args: cobra.ExactArgs(1)}
	limit := cmd.Flags().Int("limit", 0, "the most to list, or 0 for all")
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		answer, err := g.list(apiPath("/source/%s/tenant", args...), url.Values{}, *limit)
		if err != nil {
			return err
		}
		return show(g, answer, tenantRows)
	})
}

func setTenantCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set <source> <tenant>",
		Short: "Creates a tenant, or replaces its secrets",
		Long: `Reads the secrets from standard input, one on each line and the newest first. They
are not arguments, which other users of the machine could see.`,
		Example: "  caddy webhooks tenants set github acme < acme.secret",
		Args:    cobra.ExactArgs(2),
	}
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxSecretsInput))
		if err != nil {
			return err
		}
		secrets := []string{}
		for line := range strings.Lines(string(text)) {
			if strings.TrimSpace(line) != "" {
				secrets = append(secrets, line)
			}
		}
		body, _ := json.Marshal(map[string][]string{"secrets": secrets}) // strings always encode
		answer, err := g.call(http.MethodPut, apiPath("/source/%s/tenant/%s", args...), body)
		if err != nil {
			return err
		}
		return show(g, answer, func(t tenantRow) [][]string { return tenantRows([]tenantRow{t}) })
	})
}

func deleteTenantCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete <source> <tenant>", Short: "Withdraws a tenant's secrets, and keeps its receipts", Args: cobra.ExactArgs(2)}
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		if _, err := g.call(http.MethodDelete, apiPath("/source/%s/tenant/%s", args...), nil); err != nil || g.asJSON {
			return err
		}
		_, err := fmt.Fprintf(g.out, "deleted %s of %s: its webhooks are now refused\n", args[1], args[0])
		return err
	})
}
