package server

import (
	"crypto/tls"
	"fmt"
	"net"

	"github.com/penstock-gateway/penstock/internal/listen/certs"
)

// listen opens the listener of every endpoint, or of none.
func (s *server) listen(endpoints []*endpoint) (err error) {
	var source *certs.Source
	if s.TLSCert != "" {
		if source, err = certs.Open(s.TLSCert, s.TLSKey, s.Logger); err != nil {
			return err
		}
	}
	addrs := make([]*net.TCPAddr, len(endpoints))
	for i, d := range endpoints {
		if addrs[i], err = s.permit(d.addr); err != nil {
			return fmt.Errorf("--%s: %w", d.name, err)
		}
	}
	for i, d := range endpoints {
		if err := d.bind(addrs[i]); err != nil {
			for _, opened := range endpoints[:i] {
				opened.listener.Close()
			}
			return fmt.Errorf("--%s: %w", d.name, err)
		}
		if source != nil {
			config := source.Config()
			config.NextProtos = d.protocols
			d.listener = tls.NewListener(d.listener, config)
		}
	}
	return nil
}

// permit resolves an address and decides whether the server may listen on it.
func (s *server) permit(hostport string) (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", hostport)
	switch {
	case err != nil:
		return nil, err
	case addr.IP.IsLoopback():
		return addr, nil
	case !s.node.Catalog.HasKeys() && !s.Insecure:
		return nil, fmt.Errorf("%q is open to other machines, and there are no access keys: "+
			"add access_keys to the config file, listen on 127.0.0.1, or pass --insecure", hostport)
	case !s.node.Catalog.HasKeys():
		s.Logger.Warn("anyone who reaches this address can read and change everything", "address", hostport)
	case s.TLSCert == "":
		s.Logger.Warn("access keys will cross the network without TLS", "address", hostport)
	}
	if !s.Insecure {
		s.node.Catalog.RequireKeys() // removing the last key must not open the server
	}
	return addr, nil
}
