package scenario

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// StartExpressOrders starts the quick start for Express against the URL of a server, and returns its own.
func StartExpressOrders(t *testing.T, server string) string {
	t.Helper()
	cmd := exec.Command("node", filepath.Join(testkit.TypeScript(t), "dist/test/orders.js"))
	cmd.Env = os.Environ()
	return startOrders(t, cmd, server, "PORT")
}

// StartStarletteOrders does the same for Starlette.
func StartStarletteOrders(t *testing.T, server string) string {
	t.Helper()
	return startOrders(t, testkit.Starlette(t, "-m", "uvicorn", "orders:app"), server, "UVICORN_PORT")
}

func startOrders(t *testing.T, cmd *exec.Cmd, server, portVariable string) string {
	addr := testkit.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	cmd.Env = append(cmd.Env, "PENSTOCK_URL="+server, portVariable+"="+port)
	testkit.Start(t, cmd)
	testkit.Eventually(t, "the service to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return "http://" + addr
}
