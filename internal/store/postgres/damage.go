package postgres

import (
	"sync"
	"time"
)

// damageLifetime is how long a finding is reported. The dead events that it leaves stay a problem of their own.
const damageLifetime = 24 * time.Hour

// A damageReport has the latest damage that this node has found.
type damageReport struct {
	mu      sync.Mutex
	finding string
	at      time.Time
}

func (d *damageReport) add(finding string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.finding, d.at = finding, time.Now()
}

// DescribeDamage implements store.Maintenance.
func (s *Store) DescribeDamage() string {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	if time.Since(s.damage.at) > damageLifetime {
		return ""
	}
	return s.damage.finding + " This is shown for a day, or until Caddy restarts."
}
