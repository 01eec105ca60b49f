package cli

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/atomicfile"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/store/backup"
)

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup [<file>]",
		Short: "Saves every stored event from the running server to a file",
		Long: `Saves every event, with its body, history and dedupe keys, while the server goes
on. Without encrypt, the file holds payloads in the clear. It is for its owner alone, and appears only
once it is whole. With no file, or -, the backup goes to standard output.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "-" {
				if isTerminal(os.Stdout) {
					return errors.New("name a file, or redirect the output")
				}
				_, err := download(cmd, cmd.OutOrStdout())
				return err
			}
			saved := struct {
				File   string `json:"file"`
				Events int    `json:"events"`
			}{File: args[0]}
			err := atomicfile.Replace(saved.File, func(file io.Writer) (err error) {
				saved.Events, err = download(cmd, file)
				return err
			})
			if err != nil {
				return err
			}
			return report(
				cmd,
				saved,
				func(out printer) { out.linef("Saved %s to %s.", english.Plural(saved.Events, "event", ""), saved.File) },
			)
		},
	}
}

// download checks the backup as it passes, so that success means it can be restored.
func download(cmd *cobra.Command, to io.Writer) (events int, err error) {
	response, err := callAdmin(cmd, http.MethodGet, "backup", nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	bar := &progressBar{name: "backup"}
	defer bar.clear()
	return backup.Check(io.TeeReader(response.Body, to), bar.show)
}

func restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore [<file>]",
		Short: "Adds a backup's events to the running server's store",
		Long: `Adds the events that the inbox lacks, and leaves the others as they are. Those
that were pending in the backup are delivered. A backup that is cut off or damaged
is refused whole. With no file, or -, it is read from standard input.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			from := cmd.InOrStdin()
			if len(args) > 0 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				from = file
			} else if isTerminal(os.Stdin) {
				return errors.New("name the backup's file")
			}
			restored, err := upload(cmd, from)
			if err != nil {
				return err
			}
			return report(cmd, restored, func(out printer) {
				out.linef(
					"Restored %s; the inbox already had %d.",
					english.Plural(restored.Added, "event", ""),
					restored.Known,
				)
			})
		},
	}
}

// upload checks the backup as it passes. The server does too, but when it stops
// reading midway, a broken pipe is often all that the client learns.
func upload(cmd *cobra.Command, from io.Reader) (*operate.Restored, error) {
	body, sending := io.Pipe()
	defer body.Close()
	checked := make(chan error, 1)
	go func() {
		bar := &progressBar{name: "upload"}
		_, err := backup.Check(io.TeeReader(from, sending), bar.show)
		bar.clear()
		checked <- err
		sending.CloseWithError(err)
	}()
	restored, err := askWithProgress[operate.Restored](cmd, http.MethodPost, "restore", url.Values{}, body)
	select {
	case invalid := <-checked:
		if errors.Is(invalid, backup.ErrInvalid) {
			return nil, errors.New("nothing was restored: " + invalid.Error())
		}
	default:
	}
	return restored, err
}
