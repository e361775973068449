package config

import "github.com/penstock-gateway/penstock/internal/service/catalog"

func namespaceShape(name string, maxMemory *int64) shape {
	return object(
		required("max_memory", positive(maxMemory, size), "The most memory for its keys and values."),
	).then(func(p place) { p.report(catalog.CheckNamespace(name)) })
}
