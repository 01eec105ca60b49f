package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Config is a parsed connection URL.
type Config struct{ pool *pgxpool.Config }

// ParseURL reads a URL or a keyword string. Its error quotes none of it, since pgx
// can hide only a password that it has understood.
func ParseURL(url string) (*Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || url == "" {
		return nil, errors.New("the PostgreSQL URL cannot be read; write postgres://user:password@host/database, " +
			"with special characters in the password percent-encoded, and check any file that it names")
	}
	connection := config.ConnConfig
	connection.ConnectTimeout = cmp.Or(connection.ConnectTimeout, connectTimeout)
	// Named statements belong to a session, which a pooler does not give. See sendPrepared.
	if connection.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		connection.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if err := applyClientOptions(&connection.Config); err != nil {
		return nil, fmt.Errorf("the PostgreSQL URL: %w", err)
	}
	// Of several hosts, only the primary is of use.
	severalHosts := slices.ContainsFunc(connection.Fallbacks, func(other *pgconn.FallbackConfig) bool {
		return other.Host != connection.Host || other.Port != connection.Port
	})
	if severalHosts && !strings.Contains(url, "target_session_attrs") && connection.ValidateConnect == nil {
		connection.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultPoolSize
	}
	// A writer that waits for a stalled node needs a second connection to get rid of it.
	config.MaxConns = max(config.MaxConns, 2)
	config.AfterConnect = allowPreparing
	// The password may come from a file, which may be rotated.
	config.BeforeConnect = func(_ context.Context, connection *pgx.ConnConfig) error {
		if fresh, err := pgconn.ParseConfig(url); err == nil {
			connection.Password = fresh.Password
		}
		return nil
	}
	return &Config{pool: config}, nil
}

// applyClientOptions deals with the options of libpq that pgx does not know. It would send
// them to the server, which refuses the connection.
func applyClientOptions(config *pgconn.Config) error {
	take := func(name string) string {
		value := config.RuntimeParams[name]
		delete(config.RuntimeParams, name)
		return value
	}
	var err error
	number := func(name string) int {
		value, parseErr := strconv.ParseUint(cmp.Or(take(name), "0"), 10, 31)
		if parseErr != nil {
			err = errors.New(name + " must be a whole number")
		}
		return int(value)
	}
	dialer := &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{
		Idle: time.Duration(
			number("keepalives_idle"),
		) * time.Second,
		Interval: time.Duration(number("keepalives_interval")) * time.Second,
		Count:    number("keepalives_count"),
		Enable:   take("keepalives") != "0",
	}}
	config.DialFunc = dialer.DialContext
	if !dialer.KeepAliveConfig.Enable {
		dialer.KeepAlive = -1
	}
	config.RuntimeParams["application_name"] = cmp.Or(
		take("application_name"),
		take("fallback_application_name"),
		"postern",
	)
	if addresses := take("hostaddr"); addresses != "" {
		err = cmp.Or(err, useAddresses(config, strings.Split(addresses, ",")))
	}
	// These values ask for nothing that pgx does not do anyway.
	for name, harmless := range map[string][]string{
		"gssencmode": {"disable", "prefer"}, "gssdelegation": {"0"}, "sslcompression": {"0", "1"}, "load_balance_hosts": {"disable"},
		"sslcertmode": {"allow"}, "ssl_min_protocol_version": {"TLSv1", "TLSv1.1", "TLSv1.2"}, "ssl_max_protocol_version": {"TLSv1.3"},
		"gsslib": nil, "requirepeer": nil, "requiressl": nil, "sslcrl": nil, "sslcrldir": nil,
	} {
		if value := take(name); value != "" && !slices.Contains(harmless, value) {
			//nolint:staticcheck // Postern is a name
			err = fmt.Errorf("Postern's driver does not support this value of %s; remove it", name)
		}
	}
	return err
}

// useAddresses connects to each host's address. Its name still serves for TLS and the password file.
func useAddresses(config *pgconn.Config, addresses []string) error {
	if slices.ContainsFunc(addresses, func(address string) bool { return net.ParseIP(address) == nil }) {
		return errors.New("hostaddr must be an IP address")
	}
	// With no host, pgx chose a Unix socket.
	if strings.HasPrefix(config.Host, "/") {
		return errors.New("hostaddr needs host beside it; or give the address as host")
	}
	type server struct {
		host string
		port uint16
	}
	servers := []server{{config.Host, config.Port}}
	for _, other := range config.Fallbacks {
		servers = slices.Compact(append(servers, server{other.Host, other.Port}))
	}
	if len(servers) != len(addresses) {
		return errors.New("hostaddr needs one address for each host")
	}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		return []string{addresses[slices.IndexFunc(servers, func(s server) bool { return s.host == host })]}, nil
	}
	return nil
}
