package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
)

// A harm is what one trial did to a store.
type harm struct {
	description string
	// hit holds the IDs of the events whose records it may have touched, and most is how many it can have.
	hit  map[string]bool
	most int
	// indexLost is set if the index was deleted too, so that nothing remembers what the segments had.
	indexLost bool
}

// A damager harms the store in a directory. The same seed and files give the same harm.
type damager func(dir string, random *rand.Rand) (harm, error)

// The kinds of damage to a file.
const (
	flipBit = iota
	truncate
	remove
)

// A fileDamage is the part of one file that was damaged.
type fileDamage struct {
	kind        int
	content     []byte // from before the damage
	from, to    int
	description string
}

// damageFile harms one of the files that match a pattern, in one of the ways listed.
func damageFile(pattern string, random *rand.Rand, kinds ...int) (fileDamage, error) {
	names, err := filepath.Glob(pattern)
	if len(names) == 0 {
		return fileDamage{}, cmp.Or(err, fmt.Errorf("no file matches %s", pattern))
	}
	name := names[random.IntN(len(names))]
	w := fileDamage{kind: kinds[random.IntN(len(kinds))]}
	if w.content, err = os.ReadFile(name); err != nil {
		return w, err
	}
	// Badger's logs are mostly zeros that it never reads. A share keeps the place when sizes differ a little.
	w.from, w.to = int(random.Float64()*float64(len(bytes.TrimRight(w.content, "\x00")))), len(w.content)
	switch short := filepath.Base(name); {
	case w.kind == remove || len(w.content) == 0:
		w.from, w.description = 0, "deleted "+short
		return w, os.Remove(name)
	case w.kind == truncate:
		w.description = fmt.Sprintf("cut %s at byte %d of %d", short, w.from, len(w.content))
		return w, os.Truncate(name, int64(w.from))
	default:
		bit, flipped := random.IntN(8), bytes.Clone(w.content)
		flipped[w.from] ^= 1 << bit
		w.to, w.description = w.from+1, fmt.Sprintf("flipped bit %d of %s at byte %d", bit, short, w.from)
		return w, os.WriteFile(name, flipped, 0o600)
	}
}

// damageIndex may affect no event at all.
func damageIndex(dir string, random *rand.Rand) (harm, error) {
	// The tables and the write-ahead log hold the data, so they get most of the trials.
	const tablesAndLog = "*.[sm][se][tm]" // .sst or .mem
	patterns := []string{"*", tablesAndLog, tablesAndLog}
	w, err := damageFile(
		filepath.Join(dir, "index", patterns[random.IntN(len(patterns))]),
		random,
		flipBit,
		flipBit,
		truncate,
		remove,
	)
	return harm{description: w.description}, err
}

var eventID = regexp.MustCompile(`evt_\w{24}`)

// damageSegment finds the events that it hit without knowing the format: each body and each row
// holds its event's ID, so a damaged byte belongs to the nearest ID on one side or the other.
func damageSegment(dir string, random *rand.Rand) (harm, error) {
	w, err := damageFile(filepath.Join(dir, "segments", "*"), random, flipBit, flipBit, truncate)
	result := harm{description: w.description, hit: map[string]bool{}, most: 1, indexLost: random.IntN(4) == 0}
	places := eventID.FindAllIndex(w.content, -1)
	for i, place := range places {
		if (i == 0 || places[i-1][1] < w.to) && (i == len(places)-1 || places[i+1][0] > w.from) {
			result.hit[string(w.content[place[0]:place[1]])] = true
		}
	}
	if w.kind == truncate {
		result.most = len(result.hit)
	}
	if result.indexLost {
		result.description += ", and deleted the index"
		err = cmp.Or(err, os.RemoveAll(filepath.Join(dir, "index")))
	}
	return result, err
}
