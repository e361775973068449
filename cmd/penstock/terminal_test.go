package main

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/server"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A terminal runs command lines against the server in PENSTOCK_URL.
type terminal struct {
	*testing.T
	url   string
	stdin string
}

const testConfig = `
policies:
  api:
    limits:
      - {name: rate, limit: 2, period: 3000d}
      - {name: monthly, limit: 100, period: month}
    plans:
      pro: {rate: 50}
tenants:
  globex: {billing_day: 7}
`

// newTerminal starts a server in this process.
func newTerminal(t *testing.T) *terminal {
	ready, stopped := make(chan map[string]string, 1), make(chan error, 1)
	cfg := server.Config{
		RESP: "127.0.0.1:0", HTTP: "127.0.0.1:0", ConfigFile: testkit.WriteFile(t, "penstock.yaml", testConfig),
		Logger: slog.New(slog.DiscardHandler), Ready: func(addresses map[string]string) { ready <- addresses },
	}
	go func() { stopped <- server.Run(t.Context(), cfg) }()
	select {
	case err := <-stopped:
		t.Fatal(err)
		return nil
	case addresses := <-ready:
		t.Cleanup(func() { <-stopped })
		return terminalFor(t, "http://"+addresses["http"])
	}
}

func terminalFor(t *testing.T, url string) *terminal {
	t.Setenv("PENSTOCK_URL", url)
	t.Setenv("PENSTOCK_KEY", "")
	return &terminal{T: t, url: url}
}

// words splits a line as a shell would, if it knew only single quotes.
func words(line string) []string {
	args := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)
	for i, arg := range args {
		args[i] = strings.Trim(arg, "'")
	}
	return args
}

func runLine(ctx context.Context, line string, in io.Reader, out, errs io.Writer) int {
	root := newRootCommand()
	root.SetArgs(words(line))
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errs)
	return execute(ctx, root)
}

// exits checks the exit code, and that the output has each text, with any run
// of spaces taken as one. It returns the standard output.
func (t *terminal) exits(code int, line string, texts ...string) string {
	t.Helper()
	var out, errs strings.Builder
	got := runLine(t.Context(), line, strings.NewReader(t.stdin), &out, &errs)
	if got != code {
		t.Errorf("%s: exit code %d, want %d\n%s%s", line, got, code, &out, &errs)
	}
	all := regexp.MustCompile(` +`).ReplaceAllString(out.String()+errs.String(), " ")
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("%s: no %q in\n%s%s", line, text, &out, &errs)
		}
	}
	return out.String()
}

func (t *terminal) ok(line string, texts ...string) string {
	t.Helper()
	return t.exits(exitOK, line, texts...)
}

func (t *terminal) json(line string) (reply map[string]any) {
	t.Helper()
	if out := t.ok(line + " --json"); json.Unmarshal([]byte(out), &reply) != nil {
		t.Errorf("%s --json printed %q", line, out)
	}
	return reply
}

// post acts as a service does.
func (t *terminal) post(path string, body map[string]any) (reply map[string]any) {
	t.Helper()
	data, _ := json.Marshal(body)
	res, err := http.Post(t.url+path, "application/json", strings.NewReader(string(data)))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	_ = json.NewDecoder(res.Body).Decode(&reply) // a 204 has none
	if res.StatusCode/100 != 2 {
		t.Fatalf("%s: %s %v", path, res.Status, reply)
	}
	return reply
}
