// Package cli has the subcommands of "caddy webhooks". Most have a file of their own name. Start reading
// at send.go, a short one, and then at api.go, the client that all commands for a running gateway share.
package cli

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

// subcommands builds the commands under "caddy webhooks". Each command's file
// appends to it from init; Caddy reads it once main has started.
var subcommands []func() *cobra.Command

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "webhooks",
		Usage: "<command>",
		Short: "Commands for sending and receiving webhooks",
		Long:  "Makes secrets, signs and checks webhooks, and manages a running gateway.",
		CobraFunc: func(root *cobra.Command) {
			for _, build := range subcommands {
				root.AddCommand(build())
			}
		},
	})
}
