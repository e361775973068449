package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
)

// ParseUpstream reads the address of an upstream. Without a scheme it is plain HTTP.
func ParseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("must be an http or https URL, such as http://127.0.0.1:8080")
	case strings.HasSuffix(u.Host, ":"): // "host:$UNSET" must not quietly mean port 80
		return nil, errors.New("has no port after its colon")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("may have a path, but no user, query or fragment")
	}
	return u, nil
}

// ClientTLS returns a configuration that trusts the authorities in a PEM file,
// or the system's if the name is empty.
func ClientTLS(caFile string) (*tls.Config, error) {
	config := new(tls.Config)
	if caFile == "" {
		return config, nil
	}
	data, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return config, nil
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func dialUpstream(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return newUpstreamConn(conn), nil
	}
}
