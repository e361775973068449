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
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 4 && args[0] == serviceCommand {
		return serve(ctx, args[1], args[2], args[3])
	}
	if len(args) == 4 && args[0] == floodCommand {
		return runFlood(ctx, args[1], args[2], args[3])
	}
	s := settings{stock: new(stock)}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	pattern := flags.String("rows", "", "measure only the rows that match this regular expression")
	skip := flags.String("skip", "^$", "leave out the rows that match this one")
	docs := flags.String("write", "", "put the rows into performance.md in this `directory`, and redraw its chart")
	flags.IntVar(&s.rounds, "rounds", 9, "turns for each side")
	flags.IntVar(&s.seconds, "seconds", 1, "length of a turn")
	flags.Int64Var(&s.records, "records", defaultRecords, "how many the rows of stored records begin with")
	flags.StringVar(&s.penstock, "penstock", "penstock", "the program to measure")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is no flag; choose rows with -rows, and quote a pattern with spaces", flags.Arg(0))
	}
	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	unwanted, err := regexp.Compile(*skip)
	if err != nil {
		return fmt.Errorf("-skip: %w", err)
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !wanted.MatchString(r.name) || unwanted.MatchString(r.name) })
	if len(rows) == 0 || s.rounds < 1 || s.seconds < 1 || s.records < 10 {
		return errors.New("nothing to measure: check -rows, -skip, -rounds, -seconds and -records")
	}
	if *docs != "" {
		if s.records != defaultRecords {
			return fmt.Errorf("-write: the page speaks of %d records, so leave out -records", defaultRecords)
		}
		if _, _, err := readPage(filepath.Join(*docs, pageName)); err != nil {
			return fmt.Errorf("-write: %w", err)
		}
	}
	err = measureAll(ctx, s, rows, *docs)
	return errors.Join(err, s.stock.close())
}

// measureAll goes on past a row that fails.
func measureAll(ctx context.Context, s settings, rows []row, docs string) error {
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
	if docs != "" {
		failures = append(failures, updateDocs(docs, lines))
	}
	return errors.Join(failures...)
}

type settings struct {
	rounds, seconds int
	records         int64
	penstock        string
	stock           *stock
}

func allRows() []row {
	return slices.Concat(proxyRows(), billingRows(), httpRows(), embeddedRows(), waiterRows(), respRows(), nodeRows(), jobRows(),
		memoryRows(), upkeepRows(), storedRows(), quietRows())
}
