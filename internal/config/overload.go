package config

import (
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// Priority ranks the requests of a route when the service is overloaded.
type Priority string

// The priorities.
const (
	Low      Priority = "low"
	Normal   Priority = "normal"
	High     Priority = "high"
	Critical Priority = "critical"
)

// Shed is the shed section of the file.
type Shed struct {
	Capacity int64
	DryRun   bool
}

func shedShape(s *Shed) shape {
	return object(
		required("capacity", count(&s.Capacity), "How many requests one proxy can have in flight."),
		optional("dry_run", boolean(&s.DryRun), "Report, but let every request pass."),
	).then(func(p place) { p.report(settings.CheckShedCapacity(s.Capacity)) })
}

func reserveShape(o *settings.Reserve) shape {
	return object(
		required("capacity", count(&o.Capacity), "How many requests all the proxies together can have in flight."),
		optional("share", positive(&o.Share, share), "The part that is kept for critical routes. The default is 20%."),
		optional("name", text(&o.Name), "Proxies with one name and store share one count. The default is fleet."),
		optional("permit_ttl", positive(&o.PermitTTL, duration), "How long the permits of a dead proxy stay taken. The default is 30s."),
		optional("dry_run", boolean(&o.DryRun), "Report, but let every request pass."),
		outageField(&o.OnOutage),
		outageTimeoutField(&o.Timeout),
	).then(func(p place) { p.report(o.Validate()) })
}
