// Package monitor takes one report of each request and each attempt, and makes of it the
// log line, the metrics, the live feed and the figures for charts.
package monitor

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

// A Monitor outlives configs, so its figures go on across a reload. It is a
// Prometheus collector.
type Monitor struct {
	Feed    *Feed
	Traffic *Traffic
	// Deaths must be read promptly: when it is full they are dropped, and only the log has them.
	Deaths chan Activity

	log *zap.Logger

	attempts                      *prometheus.CounterVec
	queueLatency, attemptDuration *prometheus.HistogramVec
	clockSkew                     *prometheus.GaugeVec

	// storeFailure is the latest event that the store could not take, unless it has taken one since.
	storeFailure atomic.Pointer[Failure]

	mu        sync.Mutex
	endpoints map[string]*Endpoint
}

// Prefix begins the name of every metric.
const Prefix = "caddy_postern_"

// requestsDesc is for counts that each Endpoint keeps itself. Most stay at zero, and a CounterVec would take 600 bytes for each.
var requestsDesc = prometheus.NewDesc(
	Prefix+"requests_total", "Webhook requests, by outcome or by the reason for refusing them.",
	[]string{"endpoint", "outcome"}, nil,
)

// New returns a monitor that has seen nothing.
func New(log *zap.Logger) *Monitor {
	return &Monitor{
		log:       log,
		Feed:      newFeed(),
		Traffic:   &Traffic{unsaved: map[string]map[int64]*Figures{}},
		Deaths:    make(chan Activity, 1024),
		endpoints: map[string]*Endpoint{},

		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: Prefix + "attempts_total",
			Help: "Attempts at the app, by outcome: delivered, failed, dead or unreachable.",
		}, []string{"endpoint", "target", "outcome"}),
		queueLatency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: Prefix + "queue_latency_seconds", Help: "Time from receiving an event to starting its first attempt.",
			Buckets: []float64{.005, .025, .1, .5, 1, 5, 30, 120, 600, 3600, 86400},
		}, []string{"endpoint", "target"}),
		attemptDuration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: Prefix + "attempt_duration_seconds", Help: "Time that the app took over an attempt.",
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"endpoint", "target"}),
		clockSkew: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: Prefix + "clock_skew_seconds",
			Help: "This clock minus the signed time of the latest rightly signed request.",
		}, []string{"endpoint"}),
	}
}

func (m *Monitor) collectors() []prometheus.Collector {
	return []prometheus.Collector{m.attempts, m.queueLatency, m.attemptDuration, m.clockSkew}
}

// Describe implements prometheus.Collector.
func (m *Monitor) Describe(to chan<- *prometheus.Desc) {
	to <- requestsDesc
	for _, collector := range m.collectors() {
		collector.Describe(to)
	}
}

// Collect implements prometheus.Collector.
func (m *Monitor) Collect(to chan<- prometheus.Metric) {
	for _, collector := range m.collectors() {
		collector.Collect(to)
	}
	m.mu.Lock()
	endpoints := slices.Collect(maps.Values(m.endpoints))
	m.mu.Unlock()
	for _, e := range endpoints {
		for outcome, count := range e.copyRequestCounts() {
			to <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(count), e.name, outcome)
		}
	}
}

// Endpoint returns the part of the monitor for one endpoint.
func (m *Monitor) Endpoint(name string) *Endpoint {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.endpoints[name] == nil {
		m.endpoints[name] = newEndpoint(m, name)
	}
	return m.endpoints[name]
}

// StoreFailure returns the latest event that the store could not take, or nil if it has taken one since.
func (m *Monitor) StoreFailure() *Failure { return m.storeFailure.Load() }
