package posterncaddy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/catchup"
	"github.com/caddy-postern/postern/internal/operate"
)

func init() { caddy.RegisterModule(new(AdminAPI)) }

// adminUser stands in timelines for whoever used the admin API, which names nobody.
const adminUser = "the admin API"

// AdminAPI serves Postern's operations under /postern/ on Caddy's admin endpoint.
type AdminAPI struct{}

// CaddyModule returns the Caddy module information.
func (*AdminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.postern", New: func() caddy.Module { return new(AdminAPI) }}
}

// Provision registers the metrics here too, since a reload can fail before it reaches the app.
func (*AdminAPI) Provision(ctx caddy.Context) error {
	if ctx.GetMetricsRegistry() == nil {
		return nil // the admin endpoint is starting with no config
	}
	if lastStore() != "" {
		// The config may have no postern directive any more. If it has, any error comes again where it counts.
		_, _ = ctx.App("postern")
	}
	return registerMetrics(ctx)
}

// activeOperator looks the app up for each use: a failed reload leaves the admin
// endpoint with the context of a config that never ran.
func activeOperator() (*operate.Operator, error) {
	app, err := caddy.ActiveContext().AppIfConfigured("postern")
	if err != nil {
		return nil, errors.New("the running config has no postern endpoint")
	}
	return app.(*App).operator, nil
}

// An adminCall is one request to the admin API.
type adminCall struct {
	*operate.Operator
	w http.ResponseWriter
	r *http.Request
}

// Routes implements caddy.AdminRouter.
func (*AdminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{
		adminRoute(http.MethodGet, "status", adminCall.status),
		adminRoute(http.MethodGet, "events", adminCall.list),
		adminRoute(http.MethodGet, "event", query((*operate.Operator).Show, send)),
		adminRoute(http.MethodGet, "body", query((*operate.Operator).Body, sendBytes)),
		adminRoute(http.MethodGet, "export", query((*operate.Operator).Export, sendBytes)),
		adminRoute(http.MethodGet, "exports", adminCall.exports),
		adminRoute(http.MethodGet, "tail", adminCall.tail),
		adminRoute(http.MethodPost, "replay", change((*operate.Operator).Replay)),
		adminRoute(http.MethodPost, "discard", change((*operate.Operator).Discard)),
		adminRoute(http.MethodPost, "backfill", adminCall.backfill),
		adminRoute(http.MethodGet, "backup", adminCall.backup),
		adminRoute(http.MethodPost, "restore", adminCall.restore),
		adminRoute(http.MethodGet, "refused", adminCall.refused),
		adminRoute(http.MethodPost, "retry", adminCall.retry),
		adminRoute(http.MethodPost, "notify", adminCall.notify),
		adminRoute(http.MethodPost, "pause", pause(true)),
		adminRoute(http.MethodPost, "resume", pause(false)),
	}
}

func adminRoute(method, name string, serve func(adminCall) error) caddy.AdminRoute {
	return caddy.AdminRoute{
		Pattern: "/postern/" + name,
		Handler: caddy.AdminHandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
			if r.Method != method {
				return caddy.APIError{HTTPStatus: http.StatusMethodNotAllowed, Err: fmt.Errorf("use %s", method)}
			}
			operator, err := activeOperator()
			if err != nil {
				return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: err}
			}
			// URL.Query would drop a parameter that it cannot read, and so widen a change.
			if r.Form, err = url.ParseQuery(r.URL.RawQuery); err != nil {
				return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: err}
			}
			w.Header().Set("X-Content-Type-Options", "nosniff")
			if err := serve(adminCall{operator, w, r}); err != nil {
				return caddy.APIError{HTTPStatus: operate.HTTPStatus(err), Err: err}
			}
			return nil
		}),
	}
}

// send writes one line of JSON.
func send[T any](c adminCall, result T) error {
	c.w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(c.w).Encode(result)
}

func sendUnless[T any](c adminCall, result T, err error) error {
	if err != nil {
		return err
	}
	return send(c, result)
}

func sendBytes(c adminCall, body []byte) error {
	c.w.Header().Set("Content-Type", "application/octet-stream")
	_, err := c.w.Write(body)
	return err
}

func query[T any](
	ask func(*operate.Operator, context.Context, operate.Query) (T, error),
	answer func(adminCall, T) error,
) func(adminCall) error {
	return func(c adminCall) error {
		asked, err := operate.ParseQuery(c.r.Form)
		if err != nil {
			return err
		}
		result, err := ask(c.Operator, c.r.Context(), asked)
		if err != nil {
			return err
		}
		return answer(c, result)
	}
}

func change(
	do func(*operate.Operator, context.Context, operate.Change) (*operate.Outcome, error),
) func(adminCall) error {
	return func(c adminCall) error {
		// A confirmation can be too long for a URL, so parameters may also be a form.
		c.r.Form = nil
		if err := c.r.ParseForm(); err != nil {
			return err
		}
		asked, err := operate.ParseChange(c.r.Form, "progress")
		if err != nil {
			return err
		}
		return withProgress(c, func(progress func(done, total int)) (*operate.Outcome, error) {
			asked.User, asked.Progress = adminUser, progress
			return do(c.Operator, c.r.Context(), asked)
		})
	}
}

// withProgress answers with the result of a long job, or given the parameter
// progress, with lines of operate.Report.
func withProgress[T any](c adminCall, job func(progress func(done, total int)) (*T, error)) error {
	wanted, begun := c.r.Form.Has("progress"), false
	result, err := job(func(done, total int) {
		begun = wanted
		if wanted && send(c, operate.Report[T]{Done: done, Total: total}) == nil {
			_ = http.NewResponseController(c.w).Flush() // a client that has gone ends the request's context
		}
	})
	switch {
	case err != nil && begun:
		return send(c, operate.Report[T]{Error: err.Error()})
	case err != nil:
		return err
	case wanted:
		return send(c, operate.Report[T]{Result: result})
	default:
		return send(c, result)
	}
}

func pause(paused bool) func(adminCall) error {
	return func(c adminCall) error {
		state := operate.PauseState{Endpoint: c.r.Form.Get("endpoint"), Target: c.r.Form.Get("target"), Paused: paused}
		if err := c.SetPaused(c.r.Context(), state, adminUser); err != nil {
			return err
		}
		return send(c, state)
	}
}

func (c adminCall) status() error {
	query, err := operate.ParseStatusQuery(c.r.Form)
	if err != nil {
		return err
	}
	status, err := c.Status(c.r.Context(), query)
	return sendUnless(c, status, err)
}

func (c adminCall) list() error {
	query, err := operate.ParseQuery(c.r.Form, "progress")
	if err != nil {
		return err
	}
	return withProgress(c, func(progress func(done, total int)) (*operate.Page, error) {
		query.Progress = progress
		return c.List(c.r.Context(), query)
	})
}

func (c adminCall) refused() error {
	query, err := operate.ParseRefusedQuery(c.r.Form)
	if err != nil {
		return err
	}
	list, err := c.Refused(c.r.Context(), query)
	return sendUnless(c, list, err)
}

func (c adminCall) retry() error {
	query, err := operate.ParseRefusedQuery(c.r.Form)
	if err != nil {
		return err
	}
	retried, err := c.RetryRefused(c.r.Context(), query, adminUser)
	return sendUnless(c, retried, err)
}

func (c adminCall) notify() error {
	results, err := c.TestNotifications(c.r.Context())
	return sendUnless(c, results, err)
}

func (c adminCall) backfill() error {
	endpoint, request, err := operate.ParseBackfill(c.r.Form, "progress")
	if err != nil {
		return err
	}
	return withProgress(c, func(progress func(done, total int)) (*catchup.Outcome, error) {
		request.Progress = progress
		return c.Backfill(c.r.Context(), endpoint, request)
	})
}

func (c adminCall) backup() error {
	c.w.Header().Set("Content-Type", "application/octet-stream")
	begun, err := c.Backup(c.r.Context(), c.w)
	if err != nil && begun {
		// An error's text would be appended to the stream. Breaking it off tells even curl.
		c.Logger.Error("backup failed", zap.Error(err))
		panic(http.ErrAbortHandler)
	}
	return err
}

func (c adminCall) restore() error {
	// The admin endpoint allows a request only 10 s.
	if err := http.NewResponseController(c.w).SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	return withProgress(c, func(progress func(done, total int)) (*operate.Restored, error) {
		return c.Restore(c.r.Context(), c.r.Body, caddy.AppDataDir(), progress)
	})
}

var (
	_ caddy.AdminRouter = (*AdminAPI)(nil)
	_ caddy.Provisioner = (*AdminAPI)(nil)
)
