package encrypted

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"maps"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
)

// What is encrypted is stored as the key's ID, a random nonce, and the AES-256-GCM ciphertext with its tag.
const (
	keySize = 32
	idSize  = 4
)

// A Key is one that data can be encrypted with.
type Key struct {
	id   [idSize]byte
	aead cipher.AEAD
}

// ParseKey reads 32 bytes in hex or base64. Its error never quotes the text.
func ParseKey(text string) (Key, error) {
	unpadded := strings.TrimRight(text, "=")
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString} {
		if secret, err := decode(unpadded); err == nil && len(secret) == keySize {
			block, err := aes.NewCipher(secret)
			if err != nil {
				return Key{}, err
			}
			id := sha256.Sum256(append([]byte("postern key id"), secret...))
			aead, err := cipher.NewGCMWithRandomNonce(block)
			return Key{[idSize]byte(id[:]), aead}, err
		}
	}
	return Key{}, errors.New("the key must be 32 bytes, in hex or base64; make one with `openssl rand -hex 32`")
}

// Keys are a config's. The first encrypts, and all decrypt. With none, nothing is encrypted.
type Keys []Key

var errNoKey = errors.New("its body is encrypted with a key that is not in the config; add that key to encrypt again")

// seal encrypts the parts as one text, after prefix.
func (k Keys) seal(prefix string, parts ...[]byte) []byte {
	key, size := k[0], 0
	for _, part := range parts {
		size += len(part)
	}
	head := len(prefix) + idSize
	sealed := append(append(make([]byte, 0, head+size+key.aead.Overhead()), prefix...), key.id[:]...)
	for _, part := range parts {
		sealed = append(sealed, part...)
	}
	return key.aead.Seal(sealed[:head], nil, sealed[head:], nil)
}

func (k Keys) open(sealed []byte) ([]byte, error) {
	for _, key := range k {
		if text, isOwn := bytes.CutPrefix(sealed, key.id[:]); isOwn {
			return key.aead.Open(nil, nil, text, nil)
		}
	}
	return nil, errNoKey
}

// sealMessage leaves alone one that is nil or is encrypted already.
func (k Keys) sealMessage(message *event.Message) (*event.Message, error) {
	if len(k) == 0 || message == nil || message.Encrypted {
		return message, nil
	}
	head := *message
	head.Body = nil
	encoded, err := cbor.Marshal(&head)
	return &event.Message{Encrypted: true, Body: k.seal("", encoded, message.Body)}, err
}

// replyPrefix tells an encrypted reply from a plain one.
const replyPrefix = "\x00\xffencrypted\x00"

func (k Keys) sealReply(reply []byte) []byte {
	if len(k) == 0 || len(reply) == 0 || bytes.HasPrefix(reply, []byte(replyPrefix)) {
		return reply
	}
	return k.seal(replyPrefix, reply)
}

// sealRecord returns a copy in which nothing is left plain.
func (k Keys) sealRecord(record *event.Record) (*event.Record, error) {
	sealed := *record
	sealed.Replies = maps.Clone(record.Replies)
	for number, reply := range sealed.Replies {
		sealed.Replies[number] = k.sealReply(reply)
	}
	var err error
	sealed.Message, err = k.sealMessage(record.Message)
	return &sealed, err
}

// openRecord decrypts what it can, and says in the record why it has no message. A reply that cannot be read is left out.
func (k Keys) openRecord(record *event.Record) {
	for number, reply := range record.Replies {
		if sealed, isSealed := bytes.CutPrefix(reply, []byte(replyPrefix)); isSealed {
			record.Replies[number], _ = k.open(sealed)
		}
	}
	if record.Message == nil || !record.Message.Encrypted {
		return
	}
	plain, err := k.open(record.Message.Body)
	record.Message = new(event.Message)
	if err == nil {
		record.Message.Body, err = event.Decoding.UnmarshalFirst(plain, record.Message)
	}
	if errors.Is(err, errNoKey) {
		record.Message, record.Locked = nil, err.Error()
	} else if err != nil {
		record.Message, record.Damage = nil, "damaged record: it cannot be decrypted"
	}
}
