// Bench measures Penstock beside its peers, on Linux. For each row it starts
// both sides, lets them take turns for several rounds, and prints the ratio.
// docs/performance.md says how to run it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if len(os.Args) > 1 && os.Args[1] == serviceCommand {
		return serve(ctx, os.Args[2], os.Args[3], os.Args[4])
	}
	var s settings
	pattern := flag.String("rows", "", "measure only the rows that match this regular expression")
	docs := flag.String("write", "", "put the rows into performance.md in this `directory`, and redraw its chart")
	flag.IntVar(&s.rounds, "rounds", 9, "turns for each side")
	flag.IntVar(&s.seconds, "seconds", 1, "length of a turn")
	flag.StringVar(&s.penstock, "penstock", "penstock", "the program to measure")
	flag.StringVar(&s.redis, "redis", "redis-server", "Redis itself, which Valkey's link of that name may hide")
	flag.Parse()
	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !wanted.MatchString(r.name) })
	if len(rows) == 0 || s.rounds < 1 || s.seconds < 1 {
		return errors.New("nothing to measure: check -rows, -rounds and -seconds")
	}

	fmt.Print(tableHeader)
	var lines []string
	var failures []error
	for _, r := range rows {
		result, err := r.measure(ctx, s)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
			continue
		}
		lines = append(lines, result.line())
		fmt.Println(result.line())
	}
	if *docs != "" {
		failures = append(failures, updateDocs(*docs, lines))
	}
	return errors.Join(failures...)
}

type settings struct {
	rounds, seconds int
	penstock, redis string
}

func allRows() []row {
	return slices.Concat(respRows(), httpRows(), embeddedRows(), waiterRows(), memoryRows(), upkeepRows(), scalingRows(), jobRows(), nodeRows())
}
