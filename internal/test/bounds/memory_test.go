package bounds_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestProcessStaysWithinTwiceTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 96 * mib
	s := testkit.Serve(t, "--max-memory", "96MiB")
	c := dial(t, s.RESP)
	c.want("acquired", "IDEM", "claimed", "BEGIN", "f", "me", "3600000")
	value := strings.Repeat("x", 2000)
	if refused := c.load(100_000, func(i int) []string { return []string{"FILLPUT", fmt.Sprint("page:", i), value, "3600000"} }); refused > 0 {
		t.Errorf("%d cache entries were refused rather than others evicted", refused)
	}
	if c.load(100_000, func(i int) []string { return []string{"SET", fmt.Sprint("key:", i), value[:900]} }) == 0 {
		t.Error("no key was refused")
	}
	c.want("acquired", "IDEM.BEGIN", "new", "f")
	c.want(":1", "IDEM", "claimed", "COMPLETE", "f", "me", value)
	c.want(":9", "LIMIT", "logins", "10", "60000")
	wantPeakBelow(t, s.Process, 2*limit*11/10)
}

func TestNamespaceCapFollowsTheConfigFile(t *testing.T) {
	t.Parallel()
	config := testkit.WriteFile(t, "penstock.yaml", "namespaces: {default: {max_memory: 1MiB}}")
	s := testkit.Serve(t, "--memory", "--config", config)
	c := dial(t, s.RESP)
	c.want("OK", "SET", "large", strings.Repeat("x", mib))
	c.want("-OOM", "SET", "k", "v")
	must(t, os.WriteFile(config, []byte("namespaces: {default: {max_memory: 10MiB}}"), 0o600))
	s.Signal(syscall.SIGHUP)
	testkit.Eventually(t, "the new cap", func() bool { return c.do("SET", "k", "v") == "+OK" })
}

func TestMemoryReturnsToTheSystem(t *testing.T) {
	t.Parallel()
	const keys = 100_000
	s := testkit.Serve(t, "--memory")
	c, empty := dial(t, s.RESP), s.Usage().Resident
	value := strings.Repeat("x", 1000)
	c.load(keys, func(i int) []string { return []string{"SET", fmt.Sprint("key:", i), value} })
	if full := s.Usage().Resident; full < empty+keys*1000 {
		t.Fatalf("the keys take only %d MiB", (full-empty)/mib)
	}
	c.load(keys, func(i int) []string { return []string{"PEXPIRE", fmt.Sprint("key:", i), "500"} })
	testkit.Eventually(t, "the memory to return", func() bool { return s.Usage().Resident < empty+25*mib })
}
