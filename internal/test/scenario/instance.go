package scenario

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// An Instance is a running shop or probe.
type Instance struct {
	*testkit.Process
	URL string
}

// StartShop starts the Go shop against the RESP address of a server.
func StartShop(t *testing.T, server string) *Instance {
	t.Helper()
	return start(t, "./examples/shop", "-listen", "127.0.0.1:0", "-server", server)
}

// StartProbe starts the Go probe against the RESP address of a server.
func StartProbe(t *testing.T, server string, origin *Origin) *Instance {
	t.Helper()
	return start(t, "./internal/test/scenario/probe", "-server", server, "-origin", origin.URL)
}

func start(t *testing.T, program string, args ...string) *Instance {
	t.Helper()
	p := testkit.Start(t, exec.Command(testkit.Program(t, program), args...))
	return &Instance{p, fmt.Sprint("http://", p.WaitLog("ready")["listen"])}
}
