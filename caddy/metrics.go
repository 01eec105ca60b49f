package posterncaddy

import (
	"context"
	"errors"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/operate"
)

// scrapeTimeout keeps a stalled store from taking Caddy's other metrics with it.
const scrapeTimeout = 3 * time.Second

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(monitor.Prefix+name, help, labels, nil)
}

var (
	eventsGauge     = gauge("events", "Stored events, by state.", "endpoint", "state")
	oldestGauge     = gauge("oldest_pending_seconds", "Age of the target's oldest pending event.", "endpoint", "target")
	secretUsedGauge = gauge(
		"secret_last_used_timestamp_seconds",
		"When a secret last verified an event, or 0.",
		"endpoint",
		"secret",
	)
	appUpGauge      = gauge("app_up", "0 while the target's app is down or failing.", "endpoint", "target")
	pausedGauge     = gauge("paused", "1 while the target's deliveries are paused.", "endpoint", "target")
	deliveriesGauge = gauge("deliveries", "Stored deliveries, by state.", "endpoint", "target", "state")
	heldGauge       = gauge("held_deliveries", "Pending deliveries that cannot go out.", "endpoint", "target")
	storeUpGauge    = gauge("store_up", "0 while the store cannot take events.")
	problemsGauge   = gauge("problems", "Open problems, by kind.", "kind")
	observingGauge  = gauge("observing", "1 while the endpoint only observes, and enforces nothing.", "endpoint")
	notifyUpGauge   = gauge(
		"notification_up",
		"0 while the latest try at a notify or heartbeat URL has failed.",
		"destination",
	)
	freeGauge = gauge("store_free_bytes", "Free space on the embedded store's disk.")
)

// metrics finds the running engine at each scrape. Every config has a new
// registry, and after a failed reload the admin API serves the dead config's.
type metrics struct{}

func registerMetrics(ctx caddy.Context) error {
	err := ctx.GetMetricsRegistry().Register(metrics{})
	if _, twice := errors.AsType[prometheus.AlreadyRegisteredError](err); twice {
		return nil
	}
	return err
}

func (metrics) Describe(to chan<- *prometheus.Desc) {
	monitor.New(zap.NewNop()).Describe(to)
	for _, desc := range []*prometheus.Desc{problemsGauge, observingGauge, notifyUpGauge, eventsGauge, deliveriesGauge, heldGauge, oldestGauge, secretUsedGauge, appUpGauge, pausedGauge, storeUpGauge, freeGauge} {
		to <- desc
	}
}

func (metrics) Collect(to chan<- prometheus.Metric) {
	operator, err := activeOperator()
	if err != nil {
		return
	}
	operator.Monitor.Collect(to)

	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, _ := operator.Status(ctx, operate.StatusQuery{}) // it fails only for a name
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	set(storeUpGauge, oneIf(status.Store.Error == ""))
	if free := status.Store.FreeBytes; free != nil {
		set(freeGauge, float64(*free))
	}
	open := map[alert.Kind]float64{}
	for _, problem := range status.Problems {
		open[problem.Kind]++
	}
	for _, kind := range alert.ListKinds() {
		set(problemsGauge, open[kind], string(kind))
	}
	for _, destination := range status.Notifications {
		set(notifyUpGauge, oneIf(destination.Error == ""), destination.Name)
	}
	for _, endpoint := range status.Endpoints {
		set(observingGauge, oneIf(endpoint.Observing), endpoint.Name)
		for state, count := range endpoint.Counts {
			set(eventsGauge, float64(count), endpoint.Name, string(state))
		}
		for _, target := range endpoint.Targets {
			set(appUpGauge, oneIf(target.DownSince == nil), endpoint.Name, target.Name)
			if target.Counts == nil {
				continue
			}
			for _, state := range []event.State{event.Pending, event.Delivered, event.Dead, event.Discarded} {
				set(deliveriesGauge, float64(target.Counts[state]), endpoint.Name, target.Name, string(state))
			}
			set(heldGauge, float64(target.Held), endpoint.Name, target.Name)
			set(oldestGauge, target.OldestPendingSeconds, endpoint.Name, target.Name)
			set(pausedGauge, oneIf(target.Paused), endpoint.Name, target.Name)
		}
		for _, secret := range endpoint.Secrets {
			var used int64
			if secret.LastUsed != nil {
				used = secret.LastUsed.Unix()
			}
			set(secretUsedGauge, float64(used), endpoint.Name, secret.Name)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
