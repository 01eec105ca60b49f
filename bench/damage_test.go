package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDamageToASegmentNamesTheEventsThatItHit(t *testing.T) {
	const events, recordSize = 20, 100
	id := func(n int) string { return fmt.Sprintf("evt_%024d", n) }
	var segment string
	for n := range events {
		segment += fmt.Sprintf("%-*s", recordSize, strings.Repeat(" ", 30)+id(n))
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "segments", "1.seg")
	require.NoError(t, os.Mkdir(filepath.Dir(file), 0o700))

	for seed := range uint64(100) {
		require.NoError(t, os.WriteFile(file, []byte(segment), 0o600))
		done, err := damageSegment(dir, rand.New(rand.NewPCG(seed, 0)))
		require.NoError(t, err)
		damaged, err := os.ReadFile(file)
		require.NoError(t, err)

		var changed int
		for n := range events {
			start, end := n*recordSize, (n+1)*recordSize
			if end > len(damaged) || string(damaged[start:end]) != segment[start:end] {
				changed++
				assert.True(t, done.hit[id(n)], "%s changed event %d", done.description, n)
			}
		}
		assert.Positive(t, changed, done.description)
		assert.LessOrEqual(t, len(done.hit), changed+1, "only a neighbour is in doubt")
	}
}
