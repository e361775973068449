package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/config"
)

// A choice is a flag that takes one of a few words.
type choice struct {
	value   string
	options []string
}

// addChoice adds a flag whose default is the first option.
func addChoice(cmd *cobra.Command, name, usage string, options ...string) *choice {
	c := addOptionalChoice(cmd, name, usage, options...)
	c.value, cmd.Flags().Lookup(name).DefValue = options[0], options[0]
	return c
}

// addOptionalChoice adds a flag whose default is none of the options.
func addOptionalChoice(cmd *cobra.Command, name, usage string, options ...string) *choice {
	c := &choice{options: options}
	cmd.Flags().Var(c, name, usage)
	// This fails only for a flag that is missing or already has completions.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(options, cobra.ShellCompDirectiveNoFileComp))
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.options, "|") }

func (c *choice) Set(value string) error {
	value = strings.ToLower(value)
	if !slices.Contains(c.options, value) {
		return fmt.Errorf("must be one of %s", strings.Join(c.options, ", "))
	}
	c.value = value
	return nil
}

// An address is a flag that takes host:port.
type address string

func (a *address) String() string { return string(*a) }
func (a *address) Type() string   { return "host:port" }

func (a *address) Set(value string) error {
	_, port, err := net.SplitHostPort(value)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New("must be host:port, with a port from 0 to 65535")
	}
	*a = address(value)
	return nil
}

// An addresses flag takes one address, or several with commas between them.
type addresses string

func (a *addresses) String() string { return string(*a) }
func (a *addresses) Type() string   { return "host:port" }

func (a *addresses) Set(value string) error {
	for one := range strings.SplitSeq(value, ",") {
		if err := new(address).Set(strings.TrimSpace(one)); err != nil {
			return fmt.Errorf("%q %w", one, err)
		}
	}
	*a = addresses(value)
	return nil
}

// A pathFlag may not be empty: --data "$UNSET" must not quietly store
// nothing, nor --tls-cert "$UNSET" serve in the clear.
type pathFlag string

func (p *pathFlag) String() string { return string(*p) }
func (p *pathFlag) Type() string   { return "file" }

func (p *pathFlag) Set(value string) error {
	if value == "" {
		return errors.New("may not be empty")
	}
	*p = pathFlag(value)
	return nil
}

// A duration is a flag that takes a time as the config file does, such as 90s.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which help does not show as a default
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(value string) error {
	parsed, err := config.ParseDuration(value)
	*d = duration(parsed)
	return err
}

// A size is a flag that takes a number of bytes, such as 512MiB.
type size struct {
	text  string
	bytes int64

	allowZero bool
}

func (s *size) String() string { return s.text }
func (s *size) Type() string   { return "size" }

func (s *size) Set(value string) error {
	bytes, err := config.ParseSize(value)
	if err != nil {
		return err
	}
	if bytes == 0 && !s.allowZero {
		return errors.New("must be more than zero")
	}
	s.text, s.bytes = value, bytes
	return nil
}

// addLogFlags adds --log-format and --log-level, and returns a function that
// makes the logger once the flags are parsed.
func addLogFlags(cmd *cobra.Command) func() *slog.Logger {
	format := addChoice(cmd, "log-format", "form of the log on standard error", "text", "json")
	level := addChoice(cmd, "log-level", "least level to log", "info", "debug", "warn", "error")
	return func() *slog.Logger {
		levels := map[string]slog.Level{
			"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
		}
		options := &slog.HandlerOptions{Level: levels[level.value]}
		var handler slog.Handler = slog.NewTextHandler(cmd.ErrOrStderr(), options)
		if format.value == "json" {
			handler = slog.NewJSONHandler(cmd.ErrOrStderr(), options)
		}
		slog.SetDefault(slog.New(handler)) // for what belongs to the whole process, such as the memory in flight
		return slog.Default()
	}
}
