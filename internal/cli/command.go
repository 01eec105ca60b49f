// Package cli is the `caddy postern` commands.
package cli

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

func init() { caddycmd.RegisterCommand(command()) }

// command returns `caddy postern` with its subcommands.
func command() caddycmd.Command {
	return caddycmd.Command{
		Name:  "postern",
		Short: "Inspects, fixes and tests webhook endpoints",
		CobraFunc: func(root *cobra.Command) {
			cobra.OnInitialize(func() { warnAboutEnvFiles(root.Root()) })
			flags := root.PersistentFlags()
			flags.Bool("json", false, "Print JSON")
			flags.String("address", "", "The admin API's address, if it is not the default")
			flags.String("config", "", "A config file to take the admin API's address from")
			flags.String("adapter", "", "The adapter for that file")
			// Without these, a mistyped command would print the help and exit with 0.
			root.Args = cobra.NoArgs
			root.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			root.AddCommand(
				statusCommand(),
				listCommand(),
				showCommand(),
				exportCommand(),
				forwardCommand(),
				tailCommand(),
				refusedCommand(),
				notifyCommand(),
				replayCommand(),
				discardCommand(),
				pauseCommand(),
				resumeCommand(),
				backfillCommand(),
				backupCommand(),
				restoreCommand(),
				sendCommand(),
				verifyCommand(),
				checkCommand(),
				providersCommand(),
				versionCommand(),
			)
		},
	}
}
