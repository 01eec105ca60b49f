package index

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
)

// Each key begins with one of these. Every value is CBOR followed by its CRC-32C.
const (
	blockPrefix      = 'b' // block ID: a block
	checkpointPrefix = 'c' // flush number: a checkpoint
	duplicatePrefix  = 'k' // dedupe.Key: a Seq
	rowPrefix        = 'r' // Seq: a Row, and then the extent of its event record
	termsPrefix      = 't' // block ID: a termList
	valuePrefix      = 'v' // key of a key-value entry: the extent of its record
	chunkPrefix      = 'x' // another key, a checksum and a number: part of that key's value
)

var (
	formatKey = []byte("!format")
	// unfinishedKey lists the blocks of a flush that has begun and has not written its checkpoint.
	unfinishedKey = []byte("!unfinished")
)

func numberedKey(prefix byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), prefix), number)
}

func duplicateKey(key dedupe.Key) []byte { return append([]byte{duplicatePrefix}, key[:]...) }

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("a value fails its checksum")
)

func appendChecksum(value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, crc32.Checksum(value, castagnoli))
}

// maxChunkSize keeps each entry well below Badger's limit on a transaction, and out of its value log.
const maxChunkSize = 128 << 10

// chunkedMeta marks an entry whose value is the common prefix of the keys of its chunks.
const chunkedMeta = 1

// readValue calls use with an item's value, less its checksum. use must not keep it.
func readValue(txn *badger.Txn, item *badger.Item, use func([]byte) error) error {
	return item.Value(func(value []byte) error {
		if item.UserMeta() == chunkedMeta {
			var joined []byte
			for chunk := range ScanPrefix(txn, value) {
				part, err := chunk.ValueCopy(nil)
				if err != nil {
					return err
				}
				joined = append(joined, part...)
			}
			value = joined
		}
		end := len(value) - crc32.Size
		if end < 0 || crc32.Checksum(value[:end], castagnoli) != binary.BigEndian.Uint32(value[end:]) {
			return fmt.Errorf("%w: key %x", errChecksum, item.Key())
		}
		return use(value[:end])
	})
}

// DecodeItem decodes the CBOR at the start of an item's value.
func DecodeItem[T any](txn *badger.Txn, item *badger.Item, into *T) error {
	return readValue(txn, item, func(value []byte) error {
		_, err := event.Decoding.UnmarshalFirst(value, into)
		return err
	})
}

// GetDecoded is DecodeItem for a key, which may not exist.
func GetDecoded[T any](txn *badger.Txn, key []byte, into *T) (found bool, err error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, DecodeItem(txn, item, into)
}

// ScanPrefix yields the items whose keys begin with prefix.
func ScanPrefix(txn *badger.Txn, prefix []byte) iter.Seq[*badger.Item] {
	return func(yield func(*badger.Item) bool) {
		items := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
		defer items.Close()
		for items.Rewind(); items.Valid(); items.Next() {
			if !yield(items.Item()) {
				return
			}
		}
	}
}

// A writer makes any number of writes of any size, in order. It begins a new transaction whenever
// Badger finds one full, so a crash leaves a prefix of them. Its user holds flushMu.
type writer struct {
	index *Index
	txn   *badger.Txn
	// err is the first failure, after which nothing more is written.
	err error
}

func (x *Index) newWriter() *writer { return &writer{index: x, txn: x.db.NewTransaction(true)} }

func (w *writer) write(apply func(*badger.Txn) error) {
	if w.err == nil {
		w.err = apply(w.txn)
	}
	if errors.Is(w.err, badger.ErrTxnTooBig) {
		w.err = nil
		w.commit()
		w.err = cmp.Or(w.err, apply(w.txn))
	}
}

// commit ends the transaction and begins the next.
func (w *writer) commit() {
	if w.err == nil {
		w.err = w.index.PrepareWrite()
	}
	if w.err == nil {
		w.err = w.txn.Commit()
	}
	w.txn.Discard()
	w.txn = w.index.db.NewTransaction(true)
}

func (w *writer) close() error {
	w.commit()
	if w.err != nil {
		// Some of the changes to chunks were not committed.
		w.index.chunkKeys = listChunkKeys(w.txn)
	}
	w.txn.Discard()
	return w.err
}

// set appends the checksum to value, and splits it into chunks if it is large. The
// keys of the chunks depend on the value, so the old value is whole until the new one is.
func (w *writer) set(key, value []byte) {
	value = appendChecksum(value)
	entry := badger.NewEntry(key, value)
	var chunkKeys []string
	if len(value) > maxChunkSize {
		prefix := slices.Concat([]byte{chunkPrefix}, key, value[len(value)-crc32.Size:])
		for chunk := range slices.Chunk(value, maxChunkSize) {
			chunkKey := binary.BigEndian.AppendUint32(slices.Clip(prefix), uint32(len(chunkKeys)))
			w.write(func(txn *badger.Txn) error { return txn.Set(chunkKey, chunk) })
			chunkKeys = append(chunkKeys, string(chunkKey))
		}
		entry = badger.NewEntry(key, prefix).WithMeta(chunkedMeta)
	}
	w.write(func(txn *badger.Txn) error { return txn.SetEntry(entry) })
	w.replaceChunks(key, chunkKeys)
}

func setEncoded[T any](w *writer, key []byte, value T) {
	encoded, err := cbor.Marshal(value)
	w.err = cmp.Or(w.err, err)
	w.set(key, encoded)
}

func (w *writer) delete(key []byte) {
	w.write(func(txn *badger.Txn) error { return txn.Delete(key) })
	w.replaceChunks(key, nil)
}

// replaceChunks deletes the chunks of key that are not among chunkKeys.
func (w *writer) replaceChunks(key []byte, chunkKeys []string) {
	for _, stale := range w.index.chunkKeys[string(key)] {
		if !slices.Contains(chunkKeys, stale) {
			w.write(func(txn *badger.Txn) error { return txn.Delete([]byte(stale)) })
		}
	}
	if chunkKeys == nil {
		delete(w.index.chunkKeys, string(key))
	} else {
		w.index.chunkKeys[string(key)] = chunkKeys
	}
}

// listChunkKeys returns the keys of all chunks, by the key whose value they are part of.
func listChunkKeys(txn *badger.Txn) map[string][]string {
	const suffixSize = crc32.Size + 4
	chunkKeys := map[string][]string{}
	for item := range ScanPrefix(txn, []byte{chunkPrefix}) {
		if key := string(item.Key()); len(key) > suffixSize {
			owner := key[1 : len(key)-suffixSize]
			chunkKeys[owner] = append(chunkKeys[owner], key)
		}
	}
	return chunkKeys
}
