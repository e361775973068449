package main

import (
	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/node"
)

// addStorageFlags adds the flags of an embedded store, and returns a function
// that gives its configuration once they are parsed.
func addStorageFlags(cmd *cobra.Command) func() node.Config {
	maxMemory := size{text: "512MiB", bytes: 512 << 20}
	dir := pathFlag("penstock-data")
	cmd.Flags().Var(&dir, "data", "`directory` to store in")
	memory := cmd.Flags().Bool("memory", false, "store nothing on disk")
	cmd.MarkFlagsMutuallyExclusive("data", "memory")
	durability := addChoice(cmd, "durability", "sync records before the reply, or within a second", "standard", "relaxed")
	cmd.Flags().Var(&maxMemory, "max-memory", "most memory for keys and values")
	return func() node.Config {
		cfg := node.Config{Dir: string(dir), Relaxed: durability.value == "relaxed", MaxMemory: maxMemory.bytes}
		if *memory {
			cfg.Dir = ""
		}
		return cfg
	}
}
