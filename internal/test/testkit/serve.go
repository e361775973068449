package testkit

import (
	"slices"
	"testing"
)

// A Server is a running "penstock serve".
type Server struct {
	*Process

	RESP string // host:port
	HTTP string // host:port
	GRPC string // host:port; empty without --grpc
	URL  string // of the HTTP port, with its scheme and no trailing slash
	Dir  string // the data directory; empty with --memory

	args []string
}

// Serve starts a server on free ports and waits until it is ready. Unless args
// say otherwise, it stores in a temporary directory.
func Serve(t testing.TB, args ...string) *Server {
	t.Helper()
	if !slices.Contains(args, "--memory") && !slices.Contains(args, "--data") && !slices.Contains(args, "--backend") {
		args = append([]string{"--data", t.TempDir()}, args...)
	}
	s := &Server{args: args}
	s.start(t, slices.Concat([]string{"serve", "--resp", FreeAddr(t), "--http", FreeAddr(t)}, args)) // which stay free for a restart
	return s
}

// Restart starts the server again with the same addresses and data. If it is
// still running, it is killed first.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	addrs := []string{"--resp", s.RESP, "--http", s.HTTP}
	if s.GRPC != "" {
		addrs = append(addrs, "--grpc", s.GRPC)
	}
	s.start(s.t, slices.Concat([]string{"serve"}, s.args, addrs))
}

func (s *Server) start(t testing.TB, args []string) {
	t.Helper()
	s.Process = Penstock(t, args...)
	ready := s.WaitLog("ready")
	if s.URL != "" {
		return // a restart changes none of the fields, which others may be reading
	}
	s.RESP, _ = ready["resp"].(string)
	s.HTTP, _ = ready["http"].(string)
	s.GRPC, _ = ready["grpc"].(string)
	s.Dir, _ = ready["data"].(string)
	s.URL = "http://" + s.HTTP
	if ready["tls"] == true {
		s.URL = "https://" + s.HTTP
	}
}
