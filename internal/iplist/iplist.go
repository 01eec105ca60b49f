// Package iplist keeps a provider's published source addresses up to date.
package iplist

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/atomicfile"
	"github.com/caddy-postern/postern/verifier"
)

// Stripe announces a change 7 days ahead, and GitHub allows 60 requests an hour without a token.
const (
	refreshInterval = 6 * time.Hour
	retryInterval   = 15 * time.Minute
	fetchTimeout    = 30 * time.Second
	maxListSize     = 8 << 20
)

// A List is never empty: it is the last that was fetched, or else the bundled one.
type List struct {
	source *verifier.Addresses
	// file keeps the last good list across restarts.
	file string
	log  *zap.Logger

	prefixes  atomic.Pointer[[]netip.Prefix]
	refreshed time.Time
}

// New reads the saved list, if there is a sound one. It writes and fetches nothing.
func New(source *verifier.Addresses, file string, log *zap.Logger) (*List, error) {
	l := &List{source: source, file: file, log: log}
	prefixes, err := parse(source.Bundled)
	if err != nil {
		return nil, fmt.Errorf("the bundled addresses: %w", err)
	}
	if saved, at, err := load(file); err == nil {
		prefixes, l.refreshed = saved, at
	} else if !errors.Is(err, os.ErrNotExist) {
		log.Warn("ignoring the saved list of addresses", zap.String("file", file), zap.Error(err))
	}
	l.prefixes.Store(&prefixes)
	return l, nil
}

// Contains reports whether the provider calls from address.
func (l *List) Contains(address netip.Addr) bool {
	return slices.ContainsFunc(*l.prefixes.Load(), func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// Run refreshes the list until ctx ends.
func (l *List) Run(ctx context.Context) {
	wait := min(refreshInterval-time.Since(l.refreshed), refreshInterval)
	for {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		wait = refreshInterval
		if err := l.Refresh(ctx); err != nil && ctx.Err() == nil {
			wait = retryInterval
			l.log.Warn(
				"refreshing the published addresses failed, so the last list stays",
				zap.String("url", l.source.URL),
				zap.Error(err),
			)
		}
	}
}

// Refresh fetches the list once. It is replaced only by one that is sound in every entry.
func (l *List) Refresh(ctx context.Context) error {
	entries, err := l.fetch(ctx)
	if err != nil {
		return err
	}
	prefixes, err := parse(entries)
	if err != nil {
		return err
	}
	l.prefixes.Store(&prefixes)
	return save(l.file, entries)
}

func (l *List) fetch(ctx context.Context) (entries []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.source.URL, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer was %d", response.StatusCode)
	}
	var members map[string]json.RawMessage
	if err := json.NewDecoder(io.LimitReader(response.Body, maxListSize)).Decode(&members); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(members[l.source.Member], &entries); err != nil {
		return nil, fmt.Errorf("the answer has no list under %q", l.source.Member)
	}
	return entries, nil
}

func parse(entries []string) (prefixes []netip.Prefix, err error) {
	if len(entries) == 0 {
		return nil, errors.New("the list is empty")
	}
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(entry)
		if address, addressErr := netip.ParseAddr(entry); addressErr == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		// No provider owns a range that wide, and it would turn the check off.
		if err != nil || prefix.Bits() < 8 {
			return nil, fmt.Errorf("%.60q is not a plausible address or range", entry)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

func load(file string) ([]netip.Prefix, time.Time, error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, time.Time{}, err
	}
	content, err := os.ReadFile(file)
	var entries []string
	if err == nil {
		err = json.Unmarshal(content, &entries)
	}
	if err != nil {
		return nil, time.Time{}, err
	}
	prefixes, err := parse(entries)
	return prefixes, info.ModTime(), err
}

func save(file string, entries []string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return atomicfile.Replace(file, func(to io.Writer) error { return json.NewEncoder(to).Encode(entries) })
}
