package cli

import (
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/verifier"
)

func providersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "providers",
		Short: "Lists the providers in this build",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var all []verifier.Facts
			for _, provider := range verifier.Providers() {
				all = append(all, provider.Facts())
			}
			return report(cmd, all, func(out printer) {
				out.row("NAME", "TIME", "DUPLICATES BY", "HANDSHAKE", "DELIVERY", "EVIDENCE")
				for _, facts := range all {
					out.row(
						facts.Name,
						facts.Time,
						facts.Duplicates,
						facts.Handshake,
						facts.Delivery,
						string(facts.Evidence),
					)
				}
				out.row("For any other, the provider `custom` takes a few lines of config.")
			})
		},
	}
}
