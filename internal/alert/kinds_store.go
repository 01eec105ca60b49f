package alert

import "time"

// storeGracePeriod is the longest store outage that sends no notification, such as a database restart.
const storeGracePeriod = 5 * time.Second

// StoreFailing is open while the store accepts no writes, for any reason but a lack of space.
var StoreFailing = defineKind(definition{
	kind: "store_failing",
	rank: 10,
	checkStore: func(f *Findings) []Problem {
		if f.Store.Error == "" || f.Store.DiskLow {
			return nil
		}
		return []Problem{{
			Text:   "The store cannot be written to, so webhooks are answered with 503.",
			Reason: f.Store.Error,
		}}
	},
	isResolved:   isStoreWritable,
	resolvedText: "The store takes events again.",
	notifyDelay:  func(notifyAfter time.Duration) time.Duration { return min(notifyAfter, storeGracePeriod) },
})

// DiskLow is open while the store refuses events for a lack of space.
var DiskLow = defineKind(definition{
	kind: "disk_low",
	rank: 20,
	checkStore: func(f *Findings) []Problem {
		if !f.Store.DiskLow {
			return nil
		}
		return []Problem{{
			Text:   "The store's disk is nearly full, so webhooks are answered with 503. Free some space.",
			Reason: f.Store.Error,
		}}
	},
	isResolved:   isStoreWritable,
	resolvedText: "The store's disk has room again.",
})

// StoreDamaged is open while the store reports corrupt data.
var StoreDamaged = defineKind(definition{
	kind: "store_damaged",
	rank: 30,
	checkStore: func(f *Findings) []Problem {
		if f.Store.Damage == "" {
			return nil
		}
		return []Problem{{Text: "Damage was found in the store. " + f.Store.Damage}}
	},
	isResolved:   isStoreWritable,
	resolvedText: "The damage has been dealt with.",
})

func isStoreWritable(f *Findings, _ *Problem) bool { return f.Store.Error == "" }
