package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/atomicfile"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/backup"
)

// Backup writes every event that was acknowledged before it began, each as it is
// when its turn comes. It reports whether it may have written anything.
func (o *Operator) Backup(ctx context.Context, to io.Writer) (begun bool, err error) {
	summaries, err := o.Store.Summarize(ctx)
	if err != nil {
		return false, err
	}
	newest, err := o.Store.List(ctx, store.Filter{}, 1)
	if err != nil {
		return false, err
	}
	header := backup.Header{Created: event.Now(), Settings: map[string]store.Settings{}}
	for endpoint, summary := range summaries {
		// The store that restores the events may know the endpoint by another ID.
		summary.Settings.FormerKeyScopes, err = o.Store.GetKeyScopes(ctx, endpoint)
		if err != nil {
			return false, err
		}
		header.Settings[endpoint] = summary.Settings
		header.Events += summary.Events
	}
	stream, err := backup.NewWriter(to, header)
	if err != nil {
		return true, err
	}
	// Without a last event, a busy store would keep the backup going for ever.
	for after := uint64(0); len(newest) > 0 && after < newest[0].Seq; {
		records, err := o.Store.Export(ctx, after)
		if err != nil {
			return true, err
		}
		if len(records) == 0 {
			break
		}
		for _, record := range records {
			if err := stream.Add(record); err != nil {
				return true, err
			}
			after = record.Event.Seq
		}
	}
	return true, stream.Finish()
}

// Restored is the outcome of a restore.
type Restored struct {
	Added int `json:"added"`
	// Known counts the events that the store had already. They are left as they are.
	Known int `json:"known"`
}

// A restore hands records to the store in groups of up to this many, or this size.
const (
	importCount = 512
	importBytes = 8 << 20
)

// Restore adds a backup's events to the store. The backup is first copied into
// spoolDir and checked, so that one which is cut off changes nothing. Running it
// again adds only what is missing.
func (o *Operator) Restore(
	ctx context.Context,
	from io.Reader,
	spoolDir string,
	progress func(done, total int),
) (*Restored, error) {
	spool, remove, err := atomicfile.Scratch(spoolDir)
	if err != nil {
		return nil, err
	}
	defer remove()

	total, err := backup.Check(io.TeeReader(from, &guardedSpool{file: spool, store: o.Store}), func(int, int) {})
	if errors.Is(err, backup.ErrInvalid) {
		return nil, invalid("nothing was restored: %v", err)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was restored: %w", err)
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	restored := &Restored{}
	err = o.importBackup(ctx, spool, restored, func() { progress(restored.Added+restored.Known, total) })
	o.Logger.Info("backup restored", zap.Int("added", restored.Added), zap.Int("known", restored.Known), zap.Error(err))
	if err != nil {
		return nil, fmt.Errorf("the restore stopped, and can be run again: %w", err)
	}
	return restored, nil
}

// A guardedSpool stops before the copy fills a disk that it may share with the store.
type guardedSpool struct {
	file  *os.File
	store store.Store
}

func (g *guardedSpool) Write(data []byte) (int, error) {
	if _, shortage := g.store.GetFreeSpace(); shortage != nil {
		return 0, shortage
	}
	return g.file.Write(data)
}

// checkKeyScopes refuses a backup in which one endpoint has the key scope that another's events have
// in this store. The first would drop events as duplicates of the second's, and the second repeat its own.
func (o *Operator) checkKeyScopes(ctx context.Context, saved map[string]store.Settings) error {
	summaries, err := o.Store.Summarize(ctx)
	if err != nil {
		return err
	}
	ownerByScope := map[string]string{}
	for name, settings := range saved {
		for _, scope := range settings.FormerKeyScopes {
			ownerByScope[scope] = name
		}
	}
	for name, settings := range saved {
		scopes, err := o.Store.GetKeyScopes(ctx, name)
		if err != nil {
			return err
		}
		owner := ownerByScope[scopes[0]]
		if owner == "" || summaries[name].Events == 0 || slices.Contains(settings.FormerKeyScopes, scopes[0]) {
			continue
		}
		ownerScopes, err := o.Store.GetKeyScopes(ctx, owner)
		if err != nil {
			return err
		}
		// With the same scope, the two names are one endpoint here.
		if ownerScopes[0] != scopes[0] {
			return invalid("the backup's endpoint %q was renamed, and its duplicate keys "+
				"would mix with those that %q has in this store; restore into an empty store", owner, name)
		}
	}
	return nil
}

func (o *Operator) importBackup(ctx context.Context, from io.Reader, restored *Restored, progress func()) error {
	stream, err := backup.NewReader(from)
	if err != nil {
		return err
	}
	if err := o.checkKeyScopes(ctx, stream.Header.Settings); err != nil {
		return err
	}
	// A pause must be in place before the events that it holds back.
	for endpoint, saved := range stream.Header.Settings {
		err := o.Store.Configure(ctx, endpoint, func(settings *store.Settings) { settings.Merge(&saved) })
		if err != nil {
			return err
		}
	}
	// This makes new arrivals use the key scopes that came with the backup.
	if _, err := o.Store.Summarize(ctx); err != nil {
		return err
	}
	for {
		records, err := nextGroup(stream)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		added, importErr := o.Store.Import(ctx, records)
		if importErr != nil {
			return importErr
		}
		restored.Added, restored.Known = restored.Added+added, restored.Known+len(records)-added
		progress()
		if errors.Is(err, io.EOF) {
			return nil
		}
	}
}

func nextGroup(stream *backup.Reader) (records []*event.Record, err error) {
	for size := 0; len(records) < importCount && size < importBytes; {
		record, err := stream.Next()
		if err != nil {
			return records, err
		}
		records = append(records, record)
		if record.Message != nil {
			size += len(record.Message.Body)
		}
	}
	return records, nil
}
