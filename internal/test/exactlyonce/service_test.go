//go:build unix

package exactlyonce

import (
	"fmt"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A service is one instance of examples/payments, through all its restarts.
type service struct {
	*testkit.Process
	*wire

	penstock string
	url      atomic.Pointer[string] // nil while it is down
}

func startService(t *testing.T, postgres, penstock string) *service {
	s := &service{wire: newWire(t, postgres), penstock: penstock}
	s.start()
	return s
}

func (s *service) start() {
	s.Process = testkit.Start(s.t, exec.Command(testkit.Program(s.t, "./examples/payments"),
		"-listen", "127.0.0.1:0", "-penstock", s.penstock, "-database", "postgres://postgres@"+s.addr+"/postgres?sslmode=disable"))
	s.url.Store(new(fmt.Sprintf("http://%s/payments", s.WaitLog("ready")["listen"])))
}

func (s *service) kill() {
	s.url.Store(nil)
	s.Kill()
}
