package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule"
	"github.com/caddywebhooks/caddy-webhooks/caddymodule/setting"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

func init() { subcommands = append(subcommands, migrateCommand) }

func migrateCommand() *cobra.Command {
	var from, to string
	var undo bool
	cmd := &cobra.Command{
		Use:   "migrate [--from <sqlite file>] (--to <postgres url> | --undo)",
		Short: "Copies a stopped node's SQLite store into PostgreSQL",
		Long: `Copies all of a stopped node's store into an empty PostgreSQL database: secrets,
deliveries, receipts, history and remembered ids. It copies all or nothing, so after an
interruption run it again.

The SQLite file keeps its data, but no node starts on it any more. --undo lets a
node start on it again. Stop the nodes on PostgreSQL first: a node on the file
sends again what they have sent, and lacks what they have accepted.

--to takes {env.*} and {file.*}, which keep the password out of the process list.`,
		Example: "  caddy webhooks migrate --to '{file./run/secrets/postgres_url}'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if undo {
				return undoMigrate(cmd, from)
			}
			return migrate(cmd, from, to)
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the SQLite file, if it is not the default one in Caddy's data directory")
	cmd.Flags().StringVar(&to, "to", "", "the URL of the PostgreSQL database")
	cmd.Flags().BoolVar(&undo, "undo", false, "let a node start on the SQLite file again")
	cmd.MarkFlagsMutuallyExclusive("to", "undo")
	return cmd
}

func openMigrationSource(cmd *cobra.Command, from string) (*database.DB, error) {
	path := caddymodule.DefaultStorePath()
	if from != "" {
		var err error
		if path, err = setting.Resolve("--from", from); err != nil {
			return nil, err
		}
	}
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return nil, fmt.Errorf("no store to copy: %w; name it with --from", err)
	}
	return database.OpenSQLiteEvenIfMoved(cmd.Context(), path)
}

func undoMigrate(cmd *cobra.Command, from string) error {
	source, err := openMigrationSource(cmd, from)
	if err != nil {
		return err
	}
	defer source.Close()
	wasMoved, err := source.UndoMove(cmd.Context())
	if err != nil {
		return err
	}
	if !wasMoved {
		cmd.PrintErrln("Nothing to do: the file is not marked as moved.")
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "A node can start on the file. Keep the nodes on PostgreSQL stopped, or both will send its deliveries.")
	return err
}

func migrate(cmd *cobra.Command, from, to string) (err error) {
	if to, err = setting.Resolve("--to", to); err != nil {
		return err
	}
	source, err := openMigrationSource(cmd, from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := store.ExportIDs(cmd.Context(), source); err != nil {
		return err
	}
	target, err := database.OpenPostgres(cmd.Context(), to, zap.NewNop())
	if err != nil {
		return err
	}
	defer target.Close()

	var reported time.Time
	err = database.Copy(cmd.Context(), source, target, func(table string, done, total int64) {
		if done == total || time.Since(reported) > time.Second {
			reported = time.Now()
			cmd.PrintErrf("%-17s %d of %d rows\n", table, done, total)
		}
	})
	if errors.Is(err, database.ErrCopied) {
		cmd.PrintErrf("Nothing to do: %v.\n", err)
	} else if err != nil {
		return fmt.Errorf("the move did not finish: %w", err)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "Migrated. Start the nodes with store postgres, and the same encryption_key if there was one.")
	return err
}
