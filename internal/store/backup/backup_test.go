package backup

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

func sampleBackup(t testing.TB) ([]byte, *event.Record) {
	arrival := storetest.Sample{ID: "a", Object: "ch_1"}.Arrival()
	record := &event.Record{Event: arrival.Event, Message: arrival.Message, Replies: map[int][]byte{1: []byte("no")}}
	var stream bytes.Buffer
	w, err := NewWriter(&stream, Header{Events: 1, Settings: map[string]store.Settings{"shop": {Paused: true}}})
	require.NoError(t, err)
	require.NoError(t, w.Add(record))
	require.NoError(t, w.Finish())
	return stream.Bytes(), record
}

func check(stream []byte) error {
	_, err := Check(bytes.NewReader(stream), func(int, int) {})
	return err
}

func TestRoundTrip(t *testing.T) {
	stream, expected := sampleBackup(t)
	r, err := NewReader(bytes.NewReader(stream))
	require.NoError(t, err)
	assert.True(t, r.Header.Settings["shop"].Paused)
	got, err := r.Next()
	require.NoError(t, err)
	assert.Equal(t, expected, got)
	_, err = r.Next()
	require.ErrorIs(t, err, io.EOF)
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	stream, _ := sampleBackup(t)
	for i := range stream {
		require.ErrorContains(t, check(stream[:i]), "cut off", "at %d", i)
		changed := bytes.Clone(stream)
		changed[i] ^= 0x10
		require.ErrorIs(t, check(changed), ErrInvalid, "at %d", i)
	}
	require.ErrorContains(t, check(append(stream, '\n')), "follows its end")
	require.ErrorContains(t, check(bytes.ReplaceAll(stream, []byte("\n"), []byte("\r\n"))), "line ends")
	require.ErrorContains(t, check([]byte("postern backup 4\n")), "later release")
}

func FuzzReader(f *testing.F) {
	stream, _ := sampleBackup(f)
	f.Add(stream)
	f.Fuzz(func(t *testing.T, input []byte) {
		// The fuzzer cannot forge the checksum, so only the seed is whole.
		if err := check(input); !bytes.Equal(input, stream) {
			require.ErrorIs(t, err, ErrInvalid)
		}
	})
}
