package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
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
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			request, err = describedRequest(args[0], args[1], headers)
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

// describedRequest takes a path, or a URL with or without its scheme.
func describedRequest(method, target string, headers []string) (*http.Request, error) {
	if !strings.HasPrefix(target, "/") && !strings.Contains(target, "://") {
		target = "http://" + target
	}
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, err
	}
	header, err := parseHeaders(headers)
	if err != nil {
		return nil, err
	}
	return &http.Request{Method: strings.ToUpper(method), Host: cmp.Or(header.Get("Host"), u.Host), RequestURI: target, Header: header}, nil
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
