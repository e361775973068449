package command

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func serverCommands() []Command {
	return []Command{
		{Name: "INFO", Arity: -1, Flags: NoTx, Run: infoCmd,
			Syntax: "[section...]", Summary: "Describes the server and the caller's namespace."},
		{Name: "CONFIG GET", Arity: -3, Flags: NoTx | NoScript, Run: configGetCmd,
			Syntax: "pattern...", Summary: "Answers the settings that Redis clients ask about."},
		{Name: "TIME", Arity: 1, Run: timeCmd,
			Summary: "Answers the Unix time in seconds and microseconds."},
	}
}

func timeCmd(c *Call) error {
	ms := c.Tx.Wall()
	c.Array(2)
	c.Text(strconv.FormatInt(ms/1000, 10))
	c.Text(strconv.FormatInt(ms%1000*1000, 10))
	return nil
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// Only cache entries are evicted, so for Redis's own types this is the truth.
const evictionPolicy = "noeviction"

func configGetCmd(c *Call) error {
	host := c.session.host
	storage := c.Node.Backend.Stats()
	settings := [][2]string{
		{"appendfsync", choose(storage.Relaxed, "everysec", "always")},
		{"appendonly", choose(storage.Durable, "yes", "no")},
		{"cluster-enabled", "no"},
		{"databases", strconv.Itoa(backend.Databases)},
		{"maxclients", strconv.Itoa(host.MaxConnections)},
		{"maxmemory", fmt.Sprint(storage.MaxMemory)},
		{"maxmemory-policy", evictionPolicy},
		{"notify-keyspace-events", ""},
		{"proto-max-bulk-len", strconv.Itoa(core.MaxValueSize)},
		{"replica-read-only", "yes"},
		{"save", ""},
		{"slave-read-only", "yes"},
		{"timeout", fmt.Sprint(int64(host.IdleTimeout / time.Second))},
	}
	settings = slices.DeleteFunc(settings, func(setting [2]string) bool {
		return !slices.ContainsFunc(c.Args[2:], func(pattern []byte) bool {
			return glob.Match(strings.ToLower(View(pattern)), setting[0])
		})
	})
	c.Map(len(settings))
	for _, setting := range settings {
		c.pair(setting[0], setting[1])
	}
	return nil
}

// An infoPage is the text of INFO. Figures that other namespaces contribute to
// are shown only to admins.
type infoPage struct {
	strings.Builder
	host    *Host
	storage backend.Stats
	admin   bool
}

func (p *infoPage) field(name string, value any) { fmt.Fprintf(p, "%s:%v\r\n", name, value) }

func infoCmd(c *Call) error {
	host := c.session.host
	p := &infoPage{host: host, storage: c.Node.Backend.Stats(), admin: c.session.grant.Role == access.Admin}
	var err error
	for _, section := range []struct {
		title string
		write func()
	}{
		{"Server", p.server},
		{"Clients", func() { p.clients(c.Namespace) }},
		{"Memory", p.memory},
		{"Persistence", p.persistence},
		{"Stats", p.stats},
		{"Pools", p.pools},
		{"Replication", func() { p.field("role", "master"); p.field("connected_slaves", 0) }},
		{"Cluster", func() { p.field("cluster_enabled", 0) }},
		{"Keyspace", func() { err = p.keyspace(c) }},
	} {
		if !wantsSection(c.Args[1:], section.title) {
			continue
		}
		if p.Len() > 0 {
			p.WriteString("\r\n")
		}
		p.WriteString("# " + section.title + "\r\n")
		section.write()
	}
	c.Text(p.String())
	return err
}

func wantsSection(asked [][]byte, title string) bool {
	return len(asked) == 0 || slices.ContainsFunc(asked, func(name []byte) bool {
		return strings.EqualFold(View(name), title) || IsWord(name, "DEFAULT") || IsWord(name, "ALL") || IsWord(name, "EVERYTHING")
	})
}

func (p *infoPage) server() {
	uptime := int64(time.Since(p.host.started) / time.Second)
	p.field("redis_version", redisVersion)
	p.field("redis_mode", "standalone")
	p.field("server_name", "penstock")
	p.field("penstock_version", p.host.Version)
	p.field("os", runtime.GOOS+" "+runtime.GOARCH)
	p.field("arch_bits", strconv.IntSize)
	p.field("process_id", os.Getpid())
	p.field("run_id", p.host.runID)
	p.field("uptime_in_seconds", uptime)
	p.field("uptime_in_days", uptime/(24*60*60))
	if p.admin {
		p.field("goroutines", runtime.NumGoroutine())
	}
}

func (p *infoPage) clients(namespace string) {
	sessions := p.host.sessionsIn(namespace)
	blocked, subscribed := 0, 0
	for _, s := range sessions {
		if s.parked.Load() {
			blocked++
		}
		if s.profile().subscribed {
			subscribed++
		}
	}
	p.field("connected_clients", len(sessions))
	p.field("blocked_clients", blocked)
	p.field("pubsub_clients", subscribed)
	p.field("maxclients", p.host.MaxConnections)
}

func (p *infoPage) memory() {
	if p.admin {
		p.field("used_memory", p.storage.Memory)
	}
	p.field("maxmemory", p.storage.MaxMemory)
	p.field("maxmemory_policy", evictionPolicy)
}

func (p *infoPage) persistence() {
	p.field("loading", 0) // the server listens only once it has loaded
	p.field("aof_enabled", choose(p.storage.Durable, "1", "0"))
	p.field("aof_last_write_status", choose(p.host.Node.Backend.Health() == nil, "ok", "err"))
	if p.admin {
		p.field("aof_current_size", p.storage.Disk)
	}
}

func (p *infoPage) stats() {
	if !p.admin {
		return
	}
	stats := p.host.Stats()
	p.field("total_connections_received", stats.Accepted)
	p.field("total_commands_processed", stats.Commands)
	p.field("rejected_connections", stats.Rejected)
	p.field("expired_keys", p.storage.Expired)
	p.field("evicted_keys", p.storage.Evicted)
}

func (p *infoPage) pools() {
	for _, pool := range p.host.Node.Pools() {
		line := "state=" + string(pool.State())
		if p.admin {
			line += fmt.Sprintf(",used=%d,bound=%d,refused_full=%d,refused_over_share=%d", pool.Used, pool.Bound, pool.Full, pool.OverShare)
		}
		p.field("pool_"+pool.Name, line)
	}
}

func (p *infoPage) keyspace(c *Call) error {
	if !p.storage.Local {
		return nil
	}
	err := c.WithAllKeys(func(c *Call) error {
		for db := range backend.Databases {
			if keys, expiring := c.Embedded().Count(db); keys > 0 {
				p.field(fmt.Sprint("db", db), fmt.Sprintf("keys=%d,expires=%d", keys, expiring))
			}
		}
		return nil
	})
	// Clients ask for INFO as they connect, so it must answer when the disk does not.
	c.Receipt.Position = 0
	return err
}
