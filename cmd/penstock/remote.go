package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
)

// addServerFlags adds the flags that say how to reach a server's HTTP port.
func addServerFlags(cmd *cobra.Command, server *remote.Server) {
	cmd.Flags().StringVar(&server.URL, "url", "http://127.0.0.1:8379", "the server's HTTP port")
	cmd.Flags().StringVar(&server.Secret, "key", "", "`secret` of an access key; prefer the variable, which other users cannot see")
	cmd.Flags().Var((*pathFlag)(&server.CAFile), "tls-ca", "PEM file with the certificates to trust")
}

// An operation is a command that calls the REST API.
type operation struct {
	use, short, long, example string

	args     cobra.PositionalArgs // nil means none
	complete []admin.Kind         // what the first arguments name; the zero Kind is free text

	namespaced bool // it takes --namespace
	max        int  // if not zero, it takes --max with this default

	flags func(*cobra.Command)      // adds those that say what to do, which have no variables
	check func(args []string) error // finds a wrong command line
	run   func(ctx context.Context, s *admin.Session, args []string) error
}

// group makes a command of operations.
func group(use, short string, operations ...operation) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	var examples []string
	for _, op := range operations {
		sub := op.command()
		cmd.AddCommand(sub)
		first, _, _ := strings.Cut(sub.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example = strings.Join(examples, "\n")
	return cmd
}

func (op operation) command() *cobra.Command {
	cmd := &cobra.Command{Use: op.use, Short: op.short, Long: op.long, Args: op.args}
	cmd.Example = "  " + strings.ReplaceAll(op.example, "\n", "\n  ")
	if op.args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.Flags().SortFlags = false
	if op.flags != nil {
		op.flags(cmd)
	}
	s := &admin.Session{Timeout: 30 * time.Second}
	if op.max != 0 {
		cmd.Flags().IntVar(&s.Max, "max", op.max, "most `rows` to show; 0 for all")
	}
	cmd.Flags().VisitAll(withoutVariable)

	cmd.Flags().BoolVar(&s.JSON, "json", false, "print one JSON object")
	if op.namespaced {
		cmd.Flags().StringVarP(&s.Namespace, "namespace", "n", "", "`name` of a namespace other than the key's, for an admin")
	}
	addServerFlags(cmd, &s.Server)
	cmd.Flags().Var((*duration)(&s.Timeout), "timeout", "time for each request; 0 for no limit")

	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if s.Max < 0 {
			return errors.New("--max may not be negative")
		}
		err := errors.Join(s.Server.Validate(), checkWords(cmd, args))
		if err == nil && op.check != nil {
			err = op.check(args)
		}
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s.In, s.Out, s.Err = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		return op.run(cmd.Context(), s, args)
	}
	cmd.ValidArgsFunction = op.completer(s)
	return cmd
}

// checkWords refuses what would quietly widen or change a request: an unset
// shell variable in --tenant "$T" must not mean every tenant, and JSON would
// replace bytes that are not UTF-8.
func checkWords(cmd *cobra.Command, args []string) (err error) {
	check := func(what string, words ...string) {
		if slices.ContainsFunc(words, func(word string) bool { return word == "" || !utf8.ValidString(word) }) {
			err = fmt.Errorf("%s must be UTF-8 text, and may not be empty", what)
		}
	}
	check("an argument", args...)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			check("--"+flag.Name, list.GetSlice()...)
		} else if flag.Name != "key" && flag.Name != "body" {
			check("--"+flag.Name, flag.Value.String())
		}
	})
	return err
}

// completer offers the names that the server has.
func (op operation) completer(s *admin.Session) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if words := strings.Fields(op.use); len(args)+1 < len(words) && words[len(args)+1] == "FILE" {
			return nil, cobra.ShellCompDirectiveDefault
		}
		if len(args) >= len(op.complete) || op.complete[len(args)] == (admin.Kind{}) || applyEnvironment(cmd) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		s.Timeout, s.Max = min(s.Timeout, 5*time.Second), 10_000
		names, _ := s.Names(cmd.Context(), op.complete[len(args)]) // a shell has no place for the error
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || admin.Quote(name) != name
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// members collects the flags that were given, under their names in the API.
type members struct {
	cmd   *cobra.Command
	flags []string
	read  map[string]func(admin.Members)
}

func (m *members) add(cmd *cobra.Command, flag string, read func(admin.Members)) {
	if m.read == nil {
		m.read = map[string]func(admin.Members){}
	}
	m.cmd, m.flags, m.read[flag] = cmd, append(m.flags, flag), read
}

// addMember adds a flag, with a method of [pflag.FlagSet] such as Bool, for the
// member of the same name.
func addMember[T any](m *members, cmd *cobra.Command, define func(string, T, string) *T, flag, usage string) {
	value := define(flag, *new(T), usage)
	m.add(cmd, flag, func(into admin.Members) { into[strings.ReplaceAll(flag, "-", "_")] = *value })
}

// addMillis adds a duration, for the member of the same name with "_ms".
func (m *members) addMillis(cmd *cobra.Command, flag, usage string) {
	var d time.Duration
	cmd.Flags().Var((*duration)(&d), flag, usage)
	m.add(cmd, flag, func(into admin.Members) { into[flag+"_ms"] = d.Milliseconds() })
}

func (m *members) given() admin.Members {
	given := admin.Members{}
	for flag, read := range m.read {
		if m.cmd.Flags().Changed(flag) {
			read(given)
		}
	}
	return given
}

func (m *members) requireOne([]string) error {
	if len(m.given()) == 0 {
		return errors.New("give at least one of --" + strings.Join(m.flags, ", --"))
	}
	return nil
}
