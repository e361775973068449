package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// exclusiveAnnotation is where MarkFlagsMutuallyExclusive notes a flag's groups,
// each as names joined by spaces.
const exclusiveAnnotation = "cobra_annotation_mutually_exclusive"

const noVariableAnnotation = "penstock_no_variable"

// withoutVariable marks a flag that says what to change, rather than how to run.
// A PENSTOCK_ALL left in a shell must not discard every dead letter.
func withoutVariable(flag *pflag.Flag) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[noVariableAnnotation] = []string{"true"}
}

func hasVariable(flag *pflag.Flag) bool { return flag.Annotations[noVariableAnnotation] == nil }

func variableOf(flag *pflag.Flag) string {
	return "PENSTOCK_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// documentEnvironment adds each flag's variable to its help.
func documentEnvironment(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if hasVariable(flag) {
			flag.Usage += " [$" + variableOf(flag) + "]"
		}
	})
}

// applyEnvironment sets each flag that the command line leaves open from its
// variable. So --memory overrides PENSTOCK_DATA, which it excludes.
func applyEnvironment(cmd *cobra.Command) error {
	flags := cmd.Flags()
	decided := []string{"help", "version"}
	flags.Visit(func(flag *pflag.Flag) {
		decided = append(decided, flag.Name)
		for _, group := range flag.Annotations[exclusiveAnnotation] {
			decided = append(decided, strings.Fields(group)...)
		}
	})

	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableOf(flag))
		if value == "" || !hasVariable(flag) || slices.Contains(decided, flag.Name) {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variableOf(flag), err))
		}
		if flag.Value.Type() == "bool" && flag.Value.String() == flag.DefValue {
			flag.Changed = false // PENSTOCK_MEMORY=false excludes nothing
		}
	})
	return errors.Join(errs...)
}
