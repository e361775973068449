package proxy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// A logEntry gathers a request's line in the access log. It is nil while that is off.
type logEntry struct {
	began time.Time

	mu     sync.Mutex  // a renewal or a save may report from another goroutine
	fields []slog.Attr // in the order of their first note
}

type logEntryKey struct{}

func logEntryOf(ctx context.Context) *logEntry {
	e, _ := ctx.Value(logEntryKey{}).(*logEntry)
	return e
}

// note adds a field unless it is empty. A further value joins the first.
func (e *logEntry) note(name, value string) {
	if e == nil || value == "" {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	i := slices.IndexFunc(e.fields, func(field slog.Attr) bool { return field.Key == name })
	if i < 0 {
		e.fields = append(e.fields, slog.String(name, value))
	} else if noted := e.fields[i].Value.String(); !slices.Contains(strings.Split(noted, ","), value) {
		e.fields[i] = slog.String(name, noted+","+value)
	}
}

// loggedPath leaves out the parts of a path that may be secrets: parameters, as in
// ;jsessionid=1, and the segments that the route has a {name} for.
func loggedPath(m routes.Match) string {
	path := m.Path
	if m.Route != nil {
		path = m.Route.Path.Mask(path)
	}
	return path[:strings.IndexAny(path+";", ";?#")]
}

func (e *logEntry) noteRoute(m routes.Match) {
	if e == nil {
		return
	}
	e.note("path", loggedPath(m))
	if m.Route != nil {
		e.note("route", string(m.Route.Host)+m.Route.Path.String())
		e.note("upstream", m.Route.Upstream)
	}
}

// noteName notes a tenant or caller. A secret that hash: false leaves plain is hashed here.
func (e *logEntry) noteName(role, name string, source *config.Source) {
	if e != nil && name != "" && !source.Hash && format.IsSecret(source.Header) {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	e.note(role, name)
}

// logAccess writes the line for a request that has ended.
func (p *Proxy) logAccess(c *client, r *http.Request) {
	status := c.status
	if status == 0 && r.Header["Upgrade"] != nil {
		status = http.StatusSwitchingProtocols // which is written past the client's writer
	}
	c.entry.mu.Lock()
	fields := slices.Concat([]slog.Attr{
		slog.String("method", r.Method), slog.String("host", r.Host), slog.Int("status", status), slog.Int64("bytes", c.written),
		slog.Float64("duration_ms", float64(time.Since(c.entry.began).Microseconds())/1000),
		slog.String("client", clientaddr.Resolver(c.handlers.table.Config.TrustedProxies).Client(r)),
	}, c.entry.fields)
	c.entry.mu.Unlock()
	p.options.Logger.LogAttrs(r.Context(), slog.LevelInfo, "request", fields...)
}
