package valkeystore

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/penstock-gateway/penstock/engine/core"
)

// settings are what a URL says.
type settings struct {
	client   valkey.ClientOption
	prefix   string        // of every key and channel
	timeout  time.Duration // of an operation, and of a round trip
	replicas int           // that must confirm a durable write, or ifAny
	managed  bool          // its provider keeps it from losing writes without an append-only file
}

// ifAny asks for one replica where the primary has one.
const ifAny = -1

// A prefix has no brace, which would be a hash tag, no wildcard, and no colon,
// so that none is the start of another's keys.
var validPrefix = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// Redact returns a URL without its credentials and parameters, for logs.
func Redact(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "the back end"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// parseURL never repeats the URL in an error, since it may hold a password.
func parseURL(address string) (settings, error) {
	cfg := settings{prefix: "penstock", timeout: 3 * time.Second, replicas: ifAny}
	if err := cfg.parse(address); err != nil {
		return settings{}, &core.InvalidError{Field: "backend", Reason: err.Error()}
	}
	c := &cfg.client
	c.DisableRetry, c.DisableCache = true, true // only we know what is safe to send again
	c.AlwaysPipelining = true                   // so that a dead connection is noticed before it is used
	c.PipelineMultiplex = -1                    // one connection
	c.ReadBufferEachConn, c.WriteBufferEachConn = 64<<10, 64<<10
	c.Dialer.Timeout, c.ConnWriteTimeout = cfg.timeout, 2*cfg.timeout
	c.ForceSingleClient = c.Sentinel.MasterSet == ""
	c.Sentinel.Dialer, c.Sentinel.TLSConfig, c.Sentinel.TopologyRefreshInterval = c.Dialer, c.TLSConfig, time.Second
	return cfg, nil
}

func (cfg *settings) parse(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Fragment != "" {
		return errors.New("must be a URL such as valkey://host:6379, with any password percent-encoded")
	}
	if strings.Contains(u.Host, ",") {
		return errors.New("must name one host, and any others with the parameter addr")
	}
	switch u.Scheme {
	case "valkey", "redis":
	case "valkeys", "rediss":
		cfg.client.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	default:
		return errors.New("must start with valkey://, or valkeys:// for TLS")
	}
	cfg.client.InitAddress = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}
	cfg.client.Username = u.User.Username()
	cfg.client.Password, _ = u.User.Password()
	if db := strings.TrimPrefix(u.Path, "/"); db != "" {
		if cfg.client.SelectDB, err = strconv.Atoi(db); err != nil || cfg.client.SelectDB < 0 {
			return errors.New("must have no path but a database number")
		}
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return errors.New("has malformed parameters")
	}
	for name, values := range query {
		for _, value := range values {
			if err := cfg.set(name, value, query); err != nil {
				return fmt.Errorf("parameter %.32q: %w", name, err)
			}
		}
	}
	return nil
}

func (cfg *settings) set(name, value string, all url.Values) (err error) {
	if name != "addr" && len(all[name]) > 1 {
		return errors.New("is given twice")
	}
	switch name {
	case "addr":
		if _, _, err := net.SplitHostPort(value); err != nil || strings.ContainsAny(value, "@/,") {
			return errors.New("must be HOST:PORT, once for each address and without credentials")
		}
		cfg.client.InitAddress = append(cfg.client.InitAddress, value)
	case "master_set":
		cfg.client.Sentinel.MasterSet = value
	case "sentinel_username":
		cfg.client.Sentinel.Username = value
	case "sentinel_password":
		cfg.client.Sentinel.Password = value
	case "prefix":
		if cfg.prefix = value; !validPrefix.MatchString(value) {
			return errors.New("must be 1 to 64 letters, digits, dots, dashes or underscores")
		}
	case "timeout":
		if cfg.timeout, err = time.ParseDuration(value); err != nil || cfg.timeout < 10*time.Millisecond || cfg.timeout > time.Hour {
			return errors.New("must be a duration from 10ms to 1h")
		}
	case "replicas":
		if cfg.replicas, err = strconv.Atoi(value); err != nil || cfg.replicas < 0 {
			return errors.New("must be a number from 0")
		}
	case "persistence":
		if cfg.managed = value == "managed"; !cfg.managed {
			return errors.New("must be managed, or be left out")
		}
	case "tls_ca", "tls_cert", "tls_key", "tls_server_name":
		return setTLS(cfg.client.TLSConfig, name, value, all)
	default:
		return errors.New("is not known")
	}
	return nil
}

func setTLS(cfg *tls.Config, name, value string, all url.Values) error {
	switch {
	case cfg == nil:
		return errors.New("needs valkeys://")
	case name == "tls_server_name":
		cfg.ServerName = value
	case name == "tls_ca":
		pem, err := os.ReadFile(value)
		if err != nil {
			return err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("names a file with no PEM certificate")
		}
	case !all.Has("tls_cert") || !all.Has("tls_key"):
		return errors.New("needs both tls_cert and tls_key")
	default:
		pair, err := tls.LoadX509KeyPair(all.Get("tls_cert"), all.Get("tls_key"))
		cfg.Certificates = []tls.Certificate{pair}
		return err
	}
	return nil
}
