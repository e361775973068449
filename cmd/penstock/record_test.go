package main

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-gateway/penstock/internal/test/contract"
)

func TestCommandLineKeepsToItsRecord(t *testing.T) {
	var lines []string
	walk(newRootCommand(), func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			name := cmd.CommandPath() + " --" + flag.Name
			if flag.NoOptDefVal == "" {
				lines = append(lines, name+" VALUE")
			} else {
				lines = append(lines, name)
			}
			if flag.Shorthand != "" {
				lines = append(lines, name+" is -"+flag.Shorthand)
			}
			if hasVariable(flag) {
				lines = append(lines, name+" is $"+variableOf(flag))
			}
		})
	})
	contract.Check(t, "../../internal/test/contract/records/cli.txt", lines)
}
