// Package migrate brings a database up to the present schema, and reads what older schemas held.
package migrate

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A migration's version is its position in the order of the names. One that has been released never changes.
//
//go:embed *.sql
var scripts embed.FS

// dataMigrations run after the script of the same version.
var dataMigrations = map[int]func(context.Context, pgx.Tx) error{3: splitDeliveries}

// migrationLock is "postern" in ASCII.
const migrationLock int64 = 0x706f737465726e

// Tables are all that hold data in the present schema.
var Tables = append([]string{"postern_deliveries", "postern_partitions", "postern_values"}, lastingTables...)

var (
	// lastingTables are in every schema, and retiredTables only in schemas 1 and 2.
	lastingTables = []string{
		"postern_events",
		"postern_messages",
		"postern_replies",
		"postern_keys",
		"postern_terms",
		"postern_reservations",
		"postern_counts",
	}
	retiredTables = []string{"postern_queue", "postern_lanes", "postern_endpoints"}
)

// Run applies what is missing in the one transaction tx, so an interrupted run
// changes nothing. Migration libraries lock by session, which a transaction pooler does not keep.
func Run(ctx context.Context, tx pgx.Tx) error {
	names, err := fs.Glob(scripts, "*.sql")
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", migrationLock); err != nil {
		return err
	}
	version, err := readVersion(ctx, tx, len(names))
	if err != nil {
		return err
	}
	for i, name := range names[version:] {
		if err := apply(ctx, tx, name, version+i+1); err != nil {
			return fmt.Errorf("applying %s: %w", name, err)
		}
	}
	return nil
}

func apply(ctx context.Context, tx pgx.Tx, name string, version int) error {
	script, err := scripts.ReadFile(name)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, fmt.Sprintf("%s\nINSERT INTO postern_migrations VALUES (%d)", script, version))
	if migrateData := dataMigrations[version]; migrateData != nil && err == nil {
		return migrateData(ctx, tx)
	}
	return err
}

// readVersion returns zero, and prepares the database, if it has none of Postern's tables.
func readVersion(ctx context.Context, tx pgx.Tx, latest int) (version int, err error) {
	// Asking first lets a role that may not create tables use a schema that is in place.
	var hasVersions bool
	var present []string
	err = tx.QueryRow(ctx, `SELECT to_regclass('postern_migrations') IS NOT NULL,
		ARRAY(SELECT name FROM unnest($1::text[]) AS name WHERE to_regclass(name) IS NOT NULL)`,
		slices.Concat(Tables, retiredTables)).Scan(&hasVersions, &present)
	if err != nil {
		return 0, err
	}
	if len(present) == 0 {
		_, err = tx.Exec(ctx, `DROP SEQUENCE IF EXISTS postern_seq; DROP TABLE IF EXISTS postern_migrations;
			CREATE TABLE postern_migrations (version integer PRIMARY KEY)`)
		return 0, err
	}
	missing := []string{"postern_migrations"}
	if hasVersions {
		if err := tx.QueryRow(
			ctx,
			"SELECT coalesce(max(version), 0) FROM postern_migrations",
		).Scan(
			&version,
		); err != nil {
			return 0, err
		}
		missing = slices.Clone(Tables)
		if version < 3 {
			missing = slices.Concat(lastingTables, retiredTables)
		}
		missing = slices.DeleteFunc(missing, func(name string) bool { return slices.Contains(present, name) })
	}
	if version > latest {
		return 0, fmt.Errorf(
			"the database has schema %d and this Postern reads schema %d; run the release that wrote it",
			version,
			latest,
		)
	}
	if len(missing) > 0 {
		// Empty tables beside full ones would hide waiting events, or repeat delivered ones.
		return 0, fmt.Errorf(
			"only some of Postern's tables exist (missing: %s); restore the others, or drop the rest to start again",
			strings.Join(missing, ", "),
		)
	}
	return version, nil
}
