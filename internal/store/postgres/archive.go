package postgres

import (
	"cmp"
	"context"

	"github.com/fxamacker/cbor/v2"
	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// loadRecords returns those of the events that exist, oldest first.
func (s *Store) loadRecords(ctx context.Context, seqs []uint64) (records []*event.Record, err error) {
	var stored eventRow
	var message []byte
	var numbers []int
	var replies [][]byte
	// A batch is one transaction.
	queries := &pgx.Batch{}
	queries.Queue("SELECT " + planSettings)
	queueForEach(queries, append(stored.listTargets(), &message, &numbers, &replies), func() error {
		record := s.decodeRecord(s.decodeEvent(&stored), message)
		record.Replies = map[int][]byte{}
		for i, number := range numbers {
			record.Replies[number] = replies[i]
		}
		records = append(records, record)
		return nil
	}, "SELECT "+eventColumns+", (SELECT message FROM postern_messages WHERE seq = e.seq), numbers, replies FROM "+eventTables+`,
		LATERAL (SELECT array_agg(attempt) AS numbers, array_agg(reply) AS replies FROM postern_replies WHERE seq = e.seq) AS r
		WHERE e.seq = ANY ($1) ORDER BY e.seq`, seqs)
	err = s.usePrepared(ctx, queries)
	return records, err
}

// Load implements store.Archive.
func (s *Store) Load(ctx context.Context, seq uint64) (*event.Record, error) {
	records, err := s.loadRecords(ctx, []uint64{seq})
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, store.ErrNotFound
	}
	return records[0], nil
}

// Find implements store.Inbox.
func (s *Store) Find(ctx context.Context, key dedupe.Key) (*event.Record, error) {
	seqs, err := collect(ctx, s, pgx.RowTo[uint64], "SELECT seq FROM postern_keys WHERE key = $1", key[:])
	if len(seqs) == 0 {
		return nil, cmp.Or(err, store.ErrNotFound)
	}
	return s.Load(ctx, seqs[0])
}

// Export implements store.Archive.
func (s *Store) Export(ctx context.Context, after uint64) ([]*event.Record, error) {
	for {
		seqs, err := collect(ctx, s, pgx.RowTo[uint64], `SELECT seq FROM (
				SELECT seq, sum(size) OVER (ORDER BY seq) - size AS earlier FROM (
					SELECT seq, coalesce((SELECT octet_length(message) FROM postern_messages WHERE seq = e.seq), 0) AS size
					FROM postern_events AS e WHERE seq > $1 ORDER BY seq LIMIT 1000) AS page
			) AS sized WHERE earlier < $2 ORDER BY seq`, after, maxBatchBytes)
		if err != nil || len(seqs) == 0 {
			return nil, err
		}
		// All of them may have expired in between.
		if records, err := s.loadRecords(ctx, seqs); err != nil || len(records) > 0 {
			return records, err
		}
		after = seqs[len(seqs)-1]
	}
}

// Import implements store.Archive.
func (s *Store) Import(ctx context.Context, records []*event.Record) (added int, err error) {
	writes := make([]write, len(records))
	for i, record := range records {
		message, err := cbor.Marshal(record.Message)
		if err != nil {
			return 0, err
		}
		writes[i] = write{
			keys:      listKeys(record.Event),
			addsEvent: true,
			size:      len(message),
			apply: func(b *batch) error {
				imported, keys, err := event.Import(record, b.findEvent)
				if imported == nil || err != nil {
					return err
				}
				imported.Seq = b.takeSeq()
				b.putEvent(imported, keys...)
				b.messages[imported.Seq] = message
				for number, reply := range record.Replies {
					b.replies[replyID{imported.Seq, number}] = reply
				}
				added++
				return nil
			},
		}
	}
	err = s.writes.SubmitAll(ctx, writes)
	return added, err
}

// Update implements store.Updater.
func (s *Store) Update(ctx context.Context, seqs []uint64, change func(*event.Event) bool) error {
	writes := make([]write, len(seqs))
	for i, seq := range seqs {
		writes[i] = write{seq: seq, apply: func(b *batch) error {
			if stored := b.getEvent(seq); stored != nil {
				if changed := stored.Clone(); change(changed) {
					b.putEvent(changed)
				}
			}
			return nil
		}}
	}
	return s.writes.SubmitAll(ctx, writes)
}
