package index

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A catalog has every block in memory, with the totals over them. The index's mu guards it.
type catalog struct {
	// blocks are in order of ID. None is empty.
	blocks []*block
	totals map[Class]int
	// rowCount counts the events, and pendingCount the deliveries that are pending.
	rowCount, pendingCount int
}

func (c *catalog) search(id uint64) (index int, found bool) {
	return slices.BinarySearchFunc(c.blocks, id, func(b *block, id uint64) int { return cmp.Compare(b.id, id) })
}

// getBlock returns nil for a block that has no rows.
func (c *catalog) getBlock(id uint64) *block {
	if i, found := c.search(id); found {
		return c.blocks[i]
	}
	return nil
}

func (c *catalog) addToTotals(g group, rows int) {
	c.rowCount += rows
	c.pendingCount += rows * g.pendingCount
	c.totals[g.Class] += rows
	if c.totals[g.Class] == 0 {
		delete(c.totals, g.Class)
	}
}

// appendStored adds a block as it was read, whose ID must be the highest so far.
func (c *catalog) appendStored(b *block) {
	c.blocks = append(c.blocks, b)
	for i := range b.Groups {
		g := &b.Groups[i]
		g.pendingCount = g.countPending()
		c.addToTotals(*g, g.Rows)
	}
}

// replace counts after in place of before. One of them may be nil.
func (c *catalog) replace(seq uint64, before, after *Row) {
	i, found := c.search(seq / BlockSize)
	if !found {
		c.blocks = slices.Insert(c.blocks, i, &block{id: seq / BlockSize})
	}
	if before != nil {
		c.addToTotals(c.blocks[i].tally(before, -1), -1)
	}
	if after != nil {
		c.addToTotals(c.blocks[i].tally(after, 1), 1)
	}
	if len(c.blocks[i].Groups) == 0 {
		c.blocks = slices.Delete(c.blocks, i, i+1)
	}
}

// A BlockInfo describes a block as it was at one moment.
type BlockInfo struct {
	ID uint64
	// Version changes whenever a row of the block does.
	Version uint64
	// First and Last bound when its events were received.
	First, Last event.Time
}

// FindBlocks returns, oldest first, the blocks that have a class for which match is true. match must be quick.
func (x *Index) FindBlocks(match func(BlockInfo, Class) bool) (found []BlockInfo) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, b := range x.catalog.blocks {
		info := BlockInfo{b.id, b.version, b.First, b.Last}
		if slices.ContainsFunc(b.Groups, func(g group) bool { return match(info, g.Class) }) {
			found = append(found, info)
		}
	}
	return found
}

// FindNextBlock returns the lowest ID of a block that is at least id.
func (x *Index) FindNextBlock(id uint64) (next uint64, found bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if i, _ := x.catalog.search(id); i < len(x.catalog.blocks) {
		return x.catalog.blocks[i].id, true
	}
	return 0, false
}

// CountRows returns the numbers of events and of pending deliveries.
func (x *Index) CountRows() (events, pendingDeliveries int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.catalog.rowCount, x.catalog.pendingCount
}

// A Usage is the part of a segment that rows refer to.
type Usage struct {
	LiveBytes int64
	Blocks    []uint64
}

// GetUsages returns the usage of each segment that has one.
func (x *Index) GetUsages() map[uint32]Usage {
	x.mu.RLock()
	defer x.mu.RUnlock()
	usages := map[uint32]Usage{}
	for _, b := range x.catalog.blocks {
		for segment, liveBytes := range b.Live {
			usage := usages[segment]
			usages[segment] = Usage{usage.LiveBytes + liveBytes, append(usage.Blocks, b.id)}
		}
	}
	return usages
}

// Count returns the numbers of events by facet.
func (x *Index) Count() (store.Counts, error) {
	totals, firstBlocks := x.takeCensus()
	counts := store.Counts{}
	oldestByBlock := map[*block]map[Class]event.Time{}
	for class, rows := range totals {
		var oldest event.Time
		if b := firstBlocks[class]; b != nil {
			if oldestByBlock[b] == nil {
				times, err := x.getOldestByClass(b)
				if err != nil {
					return nil, err
				}
				oldestByBlock[b] = times
			}
			// The row may have changed since the census.
			oldest = cmp.Or(oldestByBlock[b][class], event.Now())
		}
		for _, facet := range store.ListFacets(class.Endpoint, class.TargetStates) {
			counts.Add(facet, rows, oldest)
		}
	}
	return counts, nil
}

// takeCensus returns the number of rows of each class, and the first block of each class that is pending.
func (x *Index) takeCensus() (totals map[Class]int, firstBlocks map[Class]*block) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	pendingClassCount := 0
	for class := range x.catalog.totals {
		pendingClassCount += min(class.countPending(), 1)
	}
	firstBlocks = map[Class]*block{}
	for _, b := range x.catalog.blocks {
		if len(firstBlocks) == pendingClassCount {
			break
		}
		for _, g := range b.Groups {
			if g.pendingCount > 0 && firstBlocks[g.Class] == nil {
				firstBlocks[g.Class] = b
			}
		}
	}
	return maps.Clone(x.catalog.totals), firstBlocks
}

func (x *Index) getOldestByClass(b *block) (map[Class]event.Time, error) {
	x.mu.RLock()
	oldest, version := b.oldest, b.version
	x.mu.RUnlock()
	if oldest != nil {
		return oldest, nil
	}
	oldest = map[Class]event.Time{}
	err := x.ScanBlock(b.id, func(row *Row) {
		class := classify(row.Event)
		oldest[class] = min(cmp.Or(oldest[class], row.Event.Received), row.Event.Received)
	})
	x.mu.Lock()
	defer x.mu.Unlock()
	if err == nil && b.version == version {
		b.oldest = oldest
	}
	return oldest, err
}
