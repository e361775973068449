package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
)

func newExplainCommand() *cobra.Command {
	var (
		path    string
		headers []string
		request *http.Request
	)
	cmd := &cobra.Command{
		Use:   "explain METHOD URL",
		Short: "Show which route and limits apply to a request",
		Long: `Explain shows which route of a config file a request takes, who its tenant and
caller are, and what applies to it. It charges nothing and asks no server, so it
does not know what was set over the admin API.`,
		Example: "  penstock explain --config penstock.yaml POST /orders -H 'X-Tenant-Id: acme'",
		Args:    cobra.ExactArgs(2),
		PreRunE: func(_ *cobra.Command, args []string) error {
			header, err := parseHeaders(headers)
			if err != nil {
				return err
			}
			request, err = routes.Described(args[0], args[1], header)
			return err
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(path, config.SecretsOptional)
			if err != nil {
				return err
			}
			table, err := routes.New(cfg, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			if err != nil {
				return err
			}
			text, err := table.Explain(request.WithContext(cmd.Context()), time.Now())
			fmt.Fprint(cmd.OutOrStdout(), text)
			return err
		},
	}
	cmd.Flags().StringVar(&path, "config", "penstock.yaml", "config `file`")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header of the request, as `'Name: value'`")
	return cmd
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, fmt.Errorf("the header %q is not written as 'Name: value'", line)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}
