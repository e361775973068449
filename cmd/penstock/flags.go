package main

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A choice is a flag that takes one of a few words.
type choice struct {
	value   string
	options []string
}

// addChoice adds a flag whose default is the first option.
func addChoice(cmd *cobra.Command, name, usage string, options ...string) *choice {
	c := &choice{value: options[0], options: options}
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
		if format.value == "json" {
			return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
		}
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	}
}
