package command_test

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected replies in testdata with the actual ones")

// TestScripts plays each file of testdata to a new server whose clock stands
// still at 2026-01-01T00:00:00Z until the script moves it. A line is one of:
//
//	> GET k        send an inline command; its replies follow
//	& BLPOP q 0    the same, for a command that parks and so has no reply yet
//	<              the replies that have arrived since follow
//	@conn b        use the connection of this name, opening it if need be
//	@close         hang up
//	@advance 1.5s  move the clock
//	@restart       stop the server and start it on the same directory
//	@key name role namespace [scripts]   add an access key; its secret is name-secret-0123456789
//	@revoke name   remove it
//	@config yaml   take the policies and tenants from this one-line config file
//	# a comment
//
// Any other line is a reply, as [resptest.Read] writes it. Tokens show as $t1,
// $t2 and so on, and can be sent back that way. To add a case, write its
// commands, run the test with -rewrite and read the diff.
func TestScripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no scripts")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Split(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")
			var got []string
			synctest.Test(t, func(t *testing.T) { got = play(t, want) })
			if *rewrite {
				err = os.WriteFile(path, []byte(strings.Join(got, "\n")), 0o644)
			} else if diff := testkit.Diff(want, got); diff != "" {
				t.Errorf("%s (-want +got):\n%s", path, diff)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func play(t *testing.T, lines []string) (transcript []string) {
	s := &stage{t: t, dir: t.TempDir(), current: "a"}
	s.skipped.Store(int64(time.Until(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))))
	s.start()
	defer s.stop()
	for _, line := range lines {
		verb, rest, _ := strings.Cut(line, " ")
		switch {
		case verb == ">" || verb == "&" || verb == "<":
			transcript = append(append(transcript, line), s.exchange(verb, rest)...)
		case strings.HasPrefix(verb, "@"):
			s.direct(verb, strings.Fields(rest))
			transcript = append(transcript, line)
		case verb == "#" || line == "":
			transcript = append(transcript, line)
		}
	}
	return transcript
}

// A stage is a server and the connections of one script.
type stage struct {
	t       *testing.T
	dir     string
	skipped atomic.Int64 // how far the store's clock is ahead of the bubble's
	static  catalog.Static
	tokens  []string

	node     *node.Node
	server   *resp.Server
	listener pipeListener
	conns    map[string]*actor
	current  string
}

type actor struct {
	net.Conn
	replies chan string
}

func (s *stage) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) start() {
	var err error
	s.node, err = node.Open(node.Config{
		Dir: s.dir, Relaxed: true, Catalog: s.static, Logger: slog.New(slog.DiscardHandler),
		Clock: func() time.Time { return time.Now().Add(time.Duration(s.skipped.Load())) },
	})
	s.check(err)
	s.server = resp.NewServer(resp.Config{
		Node: s.node, Keys: s.node.Catalog, Logger: slog.New(slog.NewTextHandler(s.t.Output(), nil)),
	})
	s.conns = make(map[string]*actor)
	s.listener = pipeListener{make(chan net.Conn), make(chan struct{}), new(atomic.Bool)}
	go func(server *resp.Server, listener net.Listener) { _ = server.Serve(listener) }(s.server, s.listener)
}

func (s *stage) stop() {
	s.check(s.server.Shutdown(s.t.Context()))
	s.check(s.node.Close())
}

func (s *stage) conn() *actor {
	if a := s.conns[s.current]; a != nil {
		return a
	}
	client, server := net.Pipe()
	s.listener.conns <- server
	a := &actor{client, make(chan string, 1000)}
	s.conns[s.current] = a
	go func() {
		for r := bufio.NewReader(client); ; {
			reply, err := resptest.Read(r)
			if err != nil {
				a.replies <- fmt.Sprintf("(%v)", err)
				return
			}
			a.replies <- reply
		}
	}()
	return a
}

var (
	tokenDigits = regexp.MustCompile(`\b1[7-9]\d{14}\b`) // microseconds since 1970, from 2026 on
	tokenName   = regexp.MustCompile(`\$t\d+`)
)

func (s *stage) nameOf(token string) string {
	if !slices.Contains(s.tokens, token) {
		s.tokens = append(s.tokens, token)
	}
	return fmt.Sprint("$t", slices.Index(s.tokens, token)+1)
}

func (s *stage) tokenOf(name string) string {
	for i, token := range s.tokens {
		if name == fmt.Sprint("$t", i+1) {
			return token
		}
	}
	s.t.Fatalf("no reply has had %s yet", name)
	return ""
}

func (s *stage) exchange(verb, command string) (replies []string) {
	a := s.conn()
	if verb != "<" {
		_, err := io.WriteString(a, tokenName.ReplaceAllStringFunc(command, s.tokenOf)+"\r\n")
		s.check(err)
	}
	synctest.Wait()
	for len(a.replies) > 0 {
		replies = append(replies, tokenDigits.ReplaceAllStringFunc(<-a.replies, s.nameOf))
	}
	if len(replies) == 0 && verb != "&" {
		return []string{"(nothing)"}
	}
	return replies
}

func (s *stage) direct(verb string, args []string) {
	switch verb {
	case "@conn":
		s.current = args[0]
	case "@close":
		s.check(s.conn().Close())
		delete(s.conns, s.current)
	case "@advance":
		d, err := time.ParseDuration(args[0])
		s.check(err)
		// Sleeping fires timers, but also runs every tick of the store's upkeep.
		slept := min(d, 10*time.Second)
		s.skipped.Add(int64(d - slept))
		time.Sleep(slept)
	case "@restart":
		s.stop()
		s.start()
	case "@key":
		s.static.Keys = append(s.static.Keys, catalog.Key{
			Name: args[0], Secret: args[0] + "-secret-0123456789",
			Role: access.Role(args[1]), Namespace: args[2], Scripts: len(args) > 3,
		})
		s.check(s.node.Catalog.SetStatic(s.static))
	case "@revoke":
		s.static.Keys = slices.DeleteFunc(slices.Clone(s.static.Keys), func(k catalog.Key) bool { return k.Name == args[0] })
		s.check(s.node.Catalog.SetStatic(s.static))
	case "@config":
		cfg, err := config.Load(testkit.WriteFile(s.t, "penstock.yaml", strings.Join(args, " ")))
		s.check(err)
		s.static.Policies, s.static.Tenants = cfg.Policies, cfg.Tenants
		s.check(s.node.Catalog.SetStatic(s.static))
	default:
		s.t.Fatalf("unknown directive %s", verb)
	}
	synctest.Wait()
}

// A pipeListener accepts in-memory connections, which a synctest bubble can tell
// are idle.
type pipeListener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing *atomic.Bool
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error {
	if !l.closing.Swap(true) {
		close(l.closed)
	}
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
