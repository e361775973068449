package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"

	"github.com/penstock-gateway/penstock/internal/config"
)

// ClientTLS returns a configuration that trusts the authorities in a PEM file,
// or the system's if the name is empty.
func ClientTLS(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return new(tls.Config), nil
	}
	data, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	trusting, err := config.Trusting(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", caFile, err)
	}
	return trusting, nil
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
