package event

import "time"

// A Time is Unix microseconds, which compare exactly after a round trip through
// any store. Zero means none.
type Time int64

// At converts t; the zero time gives zero.
func At(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// Now is the present.
func Now() Time { return At(time.Now()) }

// JSON can show only the times between these. A sender's time or a damaged one may be anything.
var earliest, latest = At(time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC)), At(time.Date(9999, 12, 30, 0, 0, 0, 0, time.UTC))

// Std converts t to UTC; zero gives the zero time.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(min(max(t, earliest), latest))).UTC()
}

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns how long after earlier t is.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Microsecond }
