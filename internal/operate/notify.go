package operate

import (
	"context"
	"sync"
)

// A TestResult is what came of a test message to one destination.
type TestResult struct {
	Name string `json:"name"`
	// Error is empty if the destination took it.
	Error string `json:"error,omitempty"`
}

// TestNotifications sends a test message to each destination, and fetches the heartbeat.
func (o *Operator) TestNotifications(ctx context.Context) ([]TestResult, error) {
	destinations := o.Config().ListDestinations()
	results := make([]TestResult, len(destinations))
	if len(results) == 0 {
		return nil, invalid("the config has no destination; add `notify <url>` to the global postern block")
	}
	var sends sync.WaitGroup
	for i, destination := range destinations {
		sends.Go(func() {
			results[i].Name = destination.Name
			if err := destination.SendTest(ctx); err != nil {
				results[i].Error = err.Error()
			}
		})
	}
	sends.Wait()
	return results, nil
}
