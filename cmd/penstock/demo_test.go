package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// startDemo returns a terminal for the demo, and the directions that it printed.
func startDemo(t *testing.T) (*terminal, string) {
	ctx, stop := context.WithCancel(context.Background())
	read, write := io.Pipe()
	var log strings.Builder
	exited := make(chan int, 1)
	go func() {
		exited <- runLine(ctx, "demo --http 127.0.0.1:0", nil, write, &log)
		write.Close()
	}()
	t.Cleanup(func() {
		stop()
		read.Close()
		if code := <-exited; code != exitOK {
			t.Errorf("the demo ended with %d: %s", code, &log)
		}
	})
	var directions string
	for lines := bufio.NewScanner(read); lines.Scan(); {
		if directions += lines.Text() + "\n"; strings.Contains(directions, "Ctrl-C") {
			return terminalFor(t, regexp.MustCompile(`PENSTOCK_URL=(\S+)`).FindStringSubmatch(directions)[1]), directions
		}
	}
	t.Fatal("the demo printed no directions")
	return nil, ""
}

func commandsIn(text string) (lines []string) {
	for _, match := range regexp.MustCompile(`(?m)^ *penstock (.*)$`).FindAllStringSubmatch(text, -1) {
		lines = append(lines, match[1])
	}
	return lines
}

func TestTheDemoShowsEveryJobAndItsDirectionsWork(t *testing.T) {
	term, directions := startDemo(t)
	testkit.Eventually(t, "a refusal, a replay, a hit and a dead job", func() bool {
		seen := term.ok("stats") + term.ok("jobs dead receipts")
		return !regexp.MustCompile(`(checks.refused|claims.replayed|cache.hits) +0\n`).MatchString(seen) && strings.Contains(seen, "mailbox full") && strings.Contains(seen, "no address")
	})
	term.ok("stats", "checks.refused ", "claims.replayed ", "cache.hits ")
	lost := term.attemptOf("pay-42 --tenant acme")
	says := map[string]string{
		"refusals": "globex gil", "tenants": "plan pro", "records get": "state unknown", "records settle": "Settled",
		"cache": "/catalog", "jobs dead": "pay-41", "jobs requeue": "Requeued 2.",
	}
	for _, line := range commandsIn(directions) {
		for start, text := range says {
			if strings.HasPrefix(line, start) {
				term.ok(strings.Replace(line, "--attempt-id ID", lost, 1), text)
				delete(says, start)
			}
		}
	}
	if len(says) > 0 {
		t.Errorf("the directions lack %v", says)
	}
	term.ok("jobs dead receipts", "No dead letters")
}

// An example may name what the server lacks, but must be a right command line.
func TestExamplesAreUnderstood(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	term, _ := startDemo(t)
	t.Chdir(t.TempDir())
	var lines []string
	walk(newRootCommand(), func(cmd *cobra.Command) {
		if cmd.Flags().Lookup("timeout") == nil {
			return
		}
		name := strings.TrimPrefix(cmd.CommandPath(), "penstock ")
		if !strings.Contains(string(page), "`"+name) {
			t.Errorf("docs/reference/cli.md lacks %s", name)
		}
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", name)
		}
		lines = append(lines, commandsIn(cmd.Example)...)
	})
	for _, line := range lines {
		if line == "demo" || strings.HasPrefix(line, "completion ") {
			continue // they ask no server, and have their own tests
		}
		var out strings.Builder
		line = regexp.MustCompile(` [<>] \S+$`).ReplaceAllString(line, "") // the shell's part
		if runLine(term.Context(), line, strings.NewReader("input"), &out, &out) == exitUsage {
			t.Errorf("%s: %s", line, &out)
		}
	}
}
