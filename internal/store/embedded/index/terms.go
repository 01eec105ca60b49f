package index

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A termList says what a block's events can be found by. It only grows, so it
// may lead to a block with no match, but never past one that has.
type termList struct {
	// Hashes holds four bytes for each term.
	Hashes []byte   `cbor:"1,keyasint"`
	Types  []string `cbor:"2,keyasint"`
	// Full marks a list that large batches have outgrown. Its block is always read.
	Full bool `cbor:"3,keyasint,omitempty"`
}

const maxTermBytes = 32 << 10

func hashTerm(term string) (hash [4]byte) {
	binary.BigEndian.PutUint32(hash[:], uint32(xxhash.Sum64String(term)))
	return hash
}

func (l *termList) add(e *event.Event) {
	terms := store.ListTerms(e)
	if l.Full || len(l.Hashes)+4*len(terms) > maxTermBytes {
		*l = termList{Full: true}
		return
	}
	for _, term := range terms {
		if hash := hashTerm(term); !bytes.Contains(l.Hashes, hash[:]) {
			l.Hashes = append(l.Hashes, hash[:]...)
		}
	}
	if !slices.Contains(l.Types, e.Type) {
		l.Types = append(l.Types, e.Type)
	}
}

// writeTerms adds the generation's new terms to their blocks' lists.
func (x *Index) writeTerms(w *writer, g *generation) {
	lists := map[uint64]*termList{}
	for seq := range g.withNewTerms {
		row, id := g.rows[seq], seq/BlockSize
		if row == nil {
			continue
		}
		if lists[id] == nil {
			lists[id] = new(termList)
			// Only the holder of flushMu replaces the snapshot.
			if _, err := GetDecoded(x.snapshot, numberedKey(termsPrefix, id), lists[id]); err != nil {
				lists[id].Full = true
			}
		}
		lists[id].add(row.Event)
	}
	for id, list := range lists {
		setEncoded(w, numberedKey(termsPrefix, id), list)
	}
}
