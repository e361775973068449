package scenario

import (
	"net/http"
	"os/exec"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func refundsLandOnce(t *testing.T, c *cluster) {
	server := newFleet(t, c.server.URL)
	p := c.origin.page(t, "/billed", firstAnswers(http.StatusUnauthorized), holding(1))
	server.send(creditFor(p.id)).is("200")
	refused := c.victim.start(1, post(p.path, "", "X-Tenant", p.id))
	p.awaitRuns(1)
	c.relay.Cut()
	p.release()
	refused()[0].is("401")
	c.victim.send(c.origin.page(t, "/limit/exact").metered()).is(unavailable)
	c.relay.Restore()
	awaitBill(server, p.id, 0)

	// A replay has two refunds, and the second follows the repeat of the first.
	order := p.keyed().with("X-Tenant", p.id)
	c.victim.sendWhile(order, unavailable).says("v2")
	c.relay.LoseReplyTo("/adjust")
	c.victim.send(order).says("v2", replayed, "true")
	awaitBill(server, p.id, 1)
}

func restartsGoUnnoticed(t *testing.T, cmd *exec.Cmd, o *Origin) {
	server := testkit.Serve(t, "--config", testkit.WriteFile(t, "penstock.yaml", restPolicies))
	probe := startOverREST(t, cmd, server.HTTP, o)
	f := newFleet(t, probe.URL)

	server.Stop()
	order, counted := f.start(1, o.page(t, "/idem/hold").keyed()), f.start(1, o.page(t, "/limit/exact").metered())
	f.send(post(o.page(t, "/idem/hold").path, "")).says("v1") // which needs no server, and gives the others time to miss it
	server.Restart()
	order()[0].says("v1")
	counted()[0].says("v1").has("RateLimit", "r=99")

	// The service stops while the server is down, with a refund still to make.
	p := o.page(t, "/billed", firstAnswers(http.StatusUnauthorized), holding(1))
	newFleet(t, server.URL).send(creditFor(p.id)).is("200")
	refused := f.start(1, post(p.path, "", "X-Tenant", p.id))
	p.awaitRuns(1)
	server.Kill()
	p.release()
	refused()[0].is("401")
	probe.Signal(syscall.SIGTERM)
	probe.WaitLog("stopping")
	server.Restart()
	probe.Wait()
	awaitBill(newFleet(t, server.URL), p.id, 0)
}
