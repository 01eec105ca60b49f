package operate

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/caddy-postern/postern/internal/catchup"
)

// ParseBackfill reads endpoint, since, include_earlier and dry_run.
func ParseBackfill(values url.Values, also ...string) (endpoint string, request catchup.Request, err error) {
	if err := checkParameters(
		values,
		append([]string{"endpoint", "since", "include_earlier", "dry_run"}, also...),
	); err != nil {
		return "", request, err
	}
	var dryRunErr, earlierErr error
	request.DryRun, dryRunErr = parseSwitch(values, "dry_run")
	request.IncludeEarlier, earlierErr = parseSwitch(values, "include_earlier")
	if request.Since, err = ParseTime(values.Get("since")); err == nil && request.Since == 0 {
		err = invalid("say how far back to look with since, such as 3d")
	}
	return values.Get("endpoint"), request, cmp.Or(err, dryRunErr, earlierErr)
}

// parseSwitch takes a parameter with no value for true.
func parseSwitch(values url.Values, name string) (bool, error) {
	if !values.Has(name) {
		return false, nil
	}
	on, err := strconv.ParseBool(cmp.Or(values.Get(name), "true"))
	if err != nil {
		return false, invalid("%s must be true or false", name)
	}
	return on, nil
}

// Backfill recovers from the provider the events that never came to an endpoint.
func (o *Operator) Backfill(ctx context.Context, endpoint string, request catchup.Request) (*catchup.Outcome, error) {
	if err := o.CheckEndpoint(ctx, endpoint); err != nil {
		return nil, err
	}
	backfiller := o.Config().Backfillers[endpoint]
	if backfiller == nil {
		return nil, invalid("%s has no api_key, which a backfill needs", endpoint)
	}
	switch api := catchup.APIs[backfiller.Endpoint.Verifier.Provider().Name]; {
	case api.ListsEverything && !backfiller.Endpoint.ListsTypes():
		return nil, invalid(
			"%s has no events option; a backfill needs it, since the provider lists every type, subscribed or not",
			endpoint,
		)
	case !api.Redelivers && !backfiller.Endpoint.HasQueue():
		return nil, invalid("%s has no `to` or `deliver`, so backfilled events would have nowhere to go", endpoint)
	}
	outcome, err := backfiller.Run(ctx, request)
	switch {
	case errors.Is(err, catchup.ErrRunning), errors.Is(err, catchup.ErrNoAddress), errors.Is(err, catchup.ErrScope):
		err = &mistake{http.StatusConflict, err.Error()}
	case errors.Is(err, catchup.ErrWriteLimit):
		err = &mistake{http.StatusTooManyRequests, err.Error()}
	}
	return outcome, err
}
