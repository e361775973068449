package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
)

func newCacheCommand() *cobra.Command {
	var page, tag string
	var purge admin.Purge
	return group("cache", "Inspect and purge the cache",
		operation{
			use: "list", short: "List entries", example: "penstock cache list --tag catalog", namespaced: true, max: listRows,
			flags: func(cmd *cobra.Command) {
				cmd.Flags().StringVar(&page, "page", "", "only those for this absolute `URL`")
				cmd.Flags().StringVar(&tag, "tag", "", "only those with this `tag`")
			},
			run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.Entries(ctx, page, tag) },
		},
		operation{
			use: "get KEY", short: "Show an entry and, to an admin, its value", example: "penstock cache get menu",
			args: cobra.ExactArgs(1), namespaced: true,
			run: func(ctx context.Context, s *admin.Session, args []string) error { return s.Entry(ctx, args[0]) },
		},
		operation{
			use: "purge [KEY...]", short: "Remove entries by key, tag, URL or prefix", args: cobra.ArbitraryArgs, namespaced: true,
			example: "penstock cache purge --tag catalog\npenstock cache purge --page 'https://shop.example/catalog?page=1'\npenstock cache purge --prefix https://shop.example/catalog",
			flags: func(cmd *cobra.Command) {
				cmd.Flags().StringArrayVar(&purge.URLs, "page", nil, "absolute `URL` of a page, for every tenant and variant, with no wildcard; may be repeated")
				cmd.Flags().StringArrayVar(&purge.Prefixes, "prefix", nil, "absolute `URL` at and below which all pages go, by whole path segments; may be repeated")
				cmd.Flags().StringArrayVar(&purge.Tags, "tag", nil, "a `tag`; may be repeated")
			},
			check: func(args []string) error {
				if purge.Keys = args; len(purge.Keys)+len(purge.URLs)+len(purge.Prefixes)+len(purge.Tags) == 0 {
					return errors.New("give a key, --tag, --page or --prefix")
				}
				return nil
			},
			run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.Purge(ctx, purge) },
		},
	)
}
