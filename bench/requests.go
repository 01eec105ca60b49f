package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	statusOK = "200 OK\n"
	// longestAnswer allows for a search that reads every body of a full store.
	longestAnswer = 2 * time.Minute
)

// fetch returns the status line and the body, or the text of an error. It uses a connection of its own.
func fetch(ctx context.Context, method, url string) string {
	ctx, cancel := context.WithTimeout(ctx, longestAnswer)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err.Error()
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return resp.Status + "\n" + string(body)
}

// admin calls the admin API, and returns the body of a 200.
func (s *server) admin(ctx context.Context, method, path string) (string, error) {
	answer, ok := strings.CutPrefix(fetch(ctx, method, "http://"+s.Admin+path), statusOK)
	if !ok {
		return "", fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return answer, nil
}

// counts returns the number of events in each state. If the store takes no events,
// it returns an error too, along with any counts that could be read.
func (s *server) counts(ctx context.Context) (map[string]int, error) {
	answer, err := s.admin(ctx, http.MethodGet, "/postern/status")
	if err != nil {
		return nil, err
	}
	var status struct {
		Store     struct{ Error string }
		Endpoints []struct{ Counts map[string]int }
	}
	err = json.Unmarshal([]byte(answer), &status)
	if status.Store.Error != "" {
		err = fmt.Errorf("the store is not open: %s", status.Store.Error)
	}
	counts := map[string]int{}
	for _, endpoint := range status.Endpoints {
		for state, count := range endpoint.Counts {
			counts[state] += count
		}
	}
	return counts, err
}

// awaitEmptyQueue returns the counts once the store is open and nothing in it is pending.
func (s *server) awaitEmptyQueue(ctx context.Context) (counts map[string]int, err error) {
	err = waitUntil(ctx, load.WaitTimeout, func() (err error) {
		if counts, err = s.counts(ctx); err == nil && counts["pending"] > 0 {
			return fmt.Errorf("%d events are still pending", counts["pending"])
		}
		return err
	})
	return counts, err
}

func (s *server) pause(ctx context.Context) error {
	_, err := s.admin(ctx, http.MethodPost, "/postern/pause?endpoint="+endpointName)
	return err
}

func (s *server) resume(ctx context.Context) error {
	_, err := s.admin(ctx, http.MethodPost, "/postern/resume?endpoint="+endpointName)
	return err
}

// visitOtherSite also shows that the process lives, since nothing else restarts it.
func (s *server) visitOtherSite(ctx context.Context) error {
	if answer := fetch(ctx, http.MethodGet, "http://"+s.otherAddr); answer != statusOK+otherPage {
		return fmt.Errorf("the other site is down: %s", answer)
	}
	return nil
}

// answered returns a check that an answer has that outcome, such as "200 duplicate".
func answered(outcome string) func(load.Answer) error {
	status, word, _ := strings.Cut(outcome, " ")
	return func(a load.Answer) error {
		// Parsing every reply would slow the load down.
		if fmt.Sprint(a.Status) == status && strings.Contains(string(a.Reply), `"`+word+`"`) {
			return nil
		}
		return fmt.Errorf("expected %s, but got %s", outcome, a.Outcome())
	}
}
