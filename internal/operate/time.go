package operate

import (
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/caddy-postern/postern/internal/event"
)

// timeLayouts gives each form of a time, with the length of what it names.
var timeLayouts = map[string]time.Duration{
	time.RFC3339: time.Second, "2006-01-02T15:04:05": time.Second, "2006-01-02T15:04": time.Minute,
	time.DateTime: time.Second, "2006-01-02 15:04": time.Minute, time.DateOnly: 24 * time.Hour,
}

// spokenUnit matches a unit as pages and people write it, as in "30 min" and "2 days ago".
var spokenUnit = regexp.MustCompile(
	`(\d) *(?:(s)ec(?:ond)?s?|(m)in(?:ute)?s?|(h)(?:ou)?rs?|(d)ays?|(w)eeks?|([smhdw]))\b *(?:ago$)?`,
)

func parseTime(text string) (at event.Time, length time.Duration, err error) {
	if ago, err := model.ParseDuration(
		spokenUnit.ReplaceAllString(strings.ToLower(text), "$1$2$3$4$5$6$7"),
	); err == nil {
		return event.Now().Add(-time.Duration(ago)), 0, nil
	}
	for layout, length := range timeLayouts {
		if when, err := time.Parse(layout, strings.TrimSuffix(strings.ToUpper(text), " UTC")); err == nil {
			return max(event.At(when), 1), length, nil
		}
	}
	return 0, 0, invalid(
		"%q is neither a duration such as 2h or 7d, nor a time such as 2026-01-31 or 2026-01-31T09:00:00Z",
		text,
	)
}

// ParseTime reads a time, in UTC unless it names a zone, or a duration before now. Empty text gives zero.
func ParseTime(text string) (event.Time, error) {
	if text == "" {
		return 0, nil
	}
	at, _, err := parseTime(text)
	return at, err
}

// EndOf returns when the day, minute or second that text names is over, or zero if it names none.
func EndOf(text string) event.Time {
	if at, length, _ := parseTime(text); length > 0 {
		return at.Add(length)
	}
	return 0
}
