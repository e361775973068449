package main

import (
	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/server/memory"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
)

// addStorageFlags adds the flags that say where state is kept, and returns a function
// that gives its configuration once they are parsed.
func addStorageFlags(cmd *cobra.Command) func() node.Config {
	var maxMemory size
	dir := pathFlag("penstock-data")
	cmd.Flags().Var(&dir, "data", "`directory` to store in")
	inMemory := cmd.Flags().Bool("memory", false, "store nothing on disk")
	cmd.MarkFlagsMutuallyExclusive("data", "memory")
	durability := addChoice(cmd, "durability", "sync records before the reply, or within a second", "standard", "relaxed")
	cmd.Flags().Var(&maxMemory, "max-memory", "most memory for keys and values (default 40% of the container's or machine's)")
	remote := cmd.Flags().String("backend", "", "`URL` of a Valkey to keep all state in, such as valkey://host:6379")
	for _, local := range []string{"data", "memory", "max-memory"} {
		cmd.MarkFlagsMutuallyExclusive("backend", local)
	}
	return func() node.Config {
		cfg := node.Config{Dir: string(dir), Relaxed: durability.value == "relaxed", MaxMemory: maxMemory.bytes}
		if cfg.MaxMemory == 0 {
			cfg.MaxMemory = memory.DefaultLimit()
		}
		if *inMemory {
			cfg.Dir = ""
		}
		if cmd.Flags().Changed("backend") {
			return node.Config{Relaxed: cfg.Relaxed, Connect: valkeystore.At(*remote), Remote: valkeystore.Redact(*remote)}
		}
		return cfg
	}
}
