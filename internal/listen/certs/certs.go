// Package certs serves a TLS certificate from files, and picks up a renewed one
// without a restart.
package certs

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// recheck is how long the files go unread while handshakes arrive.
const recheck = time.Second

// A Source holds the latest good certificate of a pair of PEM files.
//
// It compares contents when a handshake asks for the certificate, so it needs no
// goroutine and follows renames and symbolic links.
type Source struct {
	certFile, keyFile string
	logger            *slog.Logger

	mu        sync.Mutex
	current   *tls.Certificate
	certPEM   []byte // what current was made from
	keyPEM    []byte
	checked   time.Time
	lastFault string // so that one fault is logged once
}

// Open loads the certificate, or says why it cannot.
func Open(certFile, keyFile string, logger *slog.Logger) (*Source, error) {
	s := &Source{certFile: certFile, keyFile: keyFile, logger: logger, checked: time.Now()}
	if _, err := s.load(); err != nil {
		return nil, err
	}
	return s, nil
}

// Config returns a new server configuration that uses the source.
func (s *Source) Config() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate}
}

func (s *Source) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.checked) >= recheck {
		s.checked = time.Now()
		s.reload()
	}
	return s.current, nil
}

// reload keeps the old certificate on a fault, as when only one of the two files
// has been replaced so far.
func (s *Source) reload() {
	changed, err := s.load()
	if err != nil {
		if err.Error() != s.lastFault {
			s.logger.Error("certificate not reloaded", "error", err)
		}
		s.lastFault = err.Error()
		return
	}
	s.lastFault = ""
	if changed {
		s.logger.Info("certificate reloaded", "file", s.certFile)
	}
}

func (s *Source) load() (changed bool, err error) {
	certPEM, err := readPEM(s.certFile)
	if err != nil {
		return false, fmt.Errorf("TLS certificate: %w", err)
	}
	keyPEM, err := readPEM(s.keyFile)
	if err != nil {
		return false, fmt.Errorf("TLS key: %w", err)
	}
	if s.current != nil && bytes.Equal(certPEM, s.certPEM) && bytes.Equal(keyPEM, s.keyPEM) {
		return false, nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return false, fmt.Errorf("TLS certificate %s with key %s: %w", s.certFile, s.keyFile, err)
	}
	s.current, s.certPEM, s.keyPEM = &pair, certPEM, keyPEM
	return true, nil
}

// readPEM drops a byte order mark, behind which the first block would be skipped.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}
