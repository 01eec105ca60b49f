package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

func hashTerm(term string) int64 { return int64(xxhash.Sum64String(term)) }

// toTypeColumn is in lower case, as filters ignore case.
func toTypeColumn(eventType string) []byte { return []byte(strings.ToLower(eventType)) }

// commit writes the difference between what was locked and what the writes left.
func (b *batch) commit(ctx context.Context, connection *pgx.Conn) error {
	queries := &pgx.Batch{}
	now := event.Now()
	b.writeKeys(queries)
	b.writeReservations(queries)
	if err := b.writeEvents(queries, now); err != nil {
		return err
	}
	b.writeBodies(queries)
	b.writeTerms(queries)
	b.writePartitions(queries, now)
	b.claimNext(queries, now)
	b.writeCounts(queries)
	queries.Queue("COMMIT")
	return sendPrepared(ctx, connection, queries)
}

func (b *batch) writeKeys(queries *pgx.Batch) {
	set := table{
		sql: "UPDATE postern_keys SET seq = new.seq FROM unnest($1::bytea[], $2::bigint[]) AS new (key, seq) WHERE postern_keys.key = new.key",
	}
	add := table{
		sql: "INSERT INTO postern_keys SELECT * FROM unnest($1::bytea[], $2::bigint[]) ON CONFLICT (key) DO UPDATE SET seq = excluded.seq",
	}
	drop := table{sql: "DELETE FROM postern_keys WHERE key = ANY ($1::bytea[])"}
	for key, seq := range b.keys {
		switch stored, exists := b.lockedKeys[key]; {
		case seq == 0:
			drop.add(key[:])
		case !exists:
			add.add(key[:], seq)
		case seq != stored:
			set.add(key[:], seq)
		}
	}
	set.queue(queries)
	add.queue(queries)
	drop.queue(queries)
}

func (b *batch) writeReservations(queries *pgx.Batch) {
	if b.endedReservations != nil {
		queries.Queue(
			"DELETE FROM postern_reservations WHERE key = ANY ($1) AND token = ANY ($2)",
			toKeyColumn(b.endedKeys),
			b.endedReservations,
		)
	}
	take := table{sql: `INSERT INTO postern_reservations SELECT *, now() + $3 FROM unnest($1::bytea[], $2::bigint[])
		ON CONFLICT (key) DO UPDATE SET token = excluded.token, expires = excluded.expires`}
	for key, token := range b.reservations {
		take.add(key[:], token)
	}
	take.queue(queries, b.store.leaseDuration)
}

func (b *batch) writeBodies(queries *pgx.Batch) {
	hasBody := func(e *event.Event) bool { return e != nil && e.HasBody }
	messages := table{sql: `INSERT INTO postern_messages SELECT * FROM unnest($1::bigint[], $2::bytea[])
		ON CONFLICT (seq) DO UPDATE SET message = excluded.message`}
	for seq, message := range b.messages {
		if hasBody(b.after[seq]) {
			messages.add(seq, message)
		}
	}
	replies := table{sql: `INSERT INTO postern_replies SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[])
		ON CONFLICT (seq, attempt) DO UPDATE SET reply = excluded.reply`}
	for id, reply := range b.replies {
		if e := b.after[id.seq]; hasBody(e) && e.KeepsReply(id.number) && len(reply) > 0 {
			replies.add(id.seq, id.number, reply)
		}
	}

	erase := table{sql: `WITH messages AS (DELETE FROM postern_messages WHERE seq = ANY ($1::bigint[]))
		DELETE FROM postern_replies WHERE seq = ANY ($1)`}
	prune := table{
		sql: "DELETE FROM postern_replies WHERE (seq, attempt) IN (SELECT * FROM unnest($1::bigint[], $2::bigint[]))",
	}
	for seq, e := range b.after {
		before := b.before[seq]
		if !hasBody(before) {
			continue
		}
		if !hasBody(e) {
			erase.add(seq)
			continue
		}
		for _, step := range before.Steps {
			if step.Reply != 0 && !e.KeepsReply(step.Reply) {
				prune.add(seq, step.Reply)
			}
		}
	}
	for _, statement := range []table{messages, replies, erase, prune} {
		statement.queue(queries)
	}
}

func (b *batch) writeTerms(queries *pgx.Batch) {
	const rows = "SELECT * FROM unnest($1::bigint[], $2::bigint[])"
	drop := table{sql: "DELETE FROM postern_terms WHERE (term, seq) IN (" + rows + ")"}
	add := table{sql: "INSERT INTO postern_terms " + rows + " ON CONFLICT DO NOTHING"}
	list := func(into *table, e *event.Event) {
		if e != nil {
			for _, term := range store.ListTerms(e) {
				into.add(hashTerm(term), e.Seq)
			}
		}
	}
	for seq, e := range b.after {
		if before := b.before[seq]; before == nil || e == nil || !slices.Equal(before.Secrets, e.Secrets) {
			list(&drop, before)
			list(&add, e)
		}
	}
	drop.queue(queries)
	add.queue(queries)
}
