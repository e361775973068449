package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/penstock-gateway/penstock/internal/envoy/domains"
)

// Envoy is how the gRPC rate limit service answers.
type Envoy struct {
	Domains     domains.Set // from the config files of envoyproxy/ratelimit
	OmitHeaders bool
}

func envoyShape(e *Envoy) shape {
	var paths []string
	path := func(into *string) shape {
		return text(into).then(func(p place) { e.readPath(p, p.resolve(*into)) })
	}
	return object(
		optional("ratelimit_files", several(&paths, path), "Config files of envoyproxy/ratelimit, or directories of them."),
		optional("omit_headers", boolean(&e.OmitHeaders), "Give Envoy no headers or body for its client."),
	)
}

func (e *Envoy) readPath(p place, path string) {
	files, err := p.filesAt(path)
	p.report(err)
	for _, file := range files {
		data, err := p.readFile(file)
		if err != nil {
			p.report(err)
			continue
		}
		other := &reading{file: file}
		if root, ok := other.root(data); ok {
			e.readDomain(root)
		}
		p.errors, p.warnings = append(p.errors, other.errors...), append(p.warnings, other.warnings...)
	}
}

// filesAt returns a file, or the YAML files of a directory. It skips hidden
// names, under which Kubernetes keeps a second copy of each.
func (r *reading) filesAt(path string) (files []string, err error) {
	r.sources.add(path)
	if info := r.sources[path]; info == nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := entry.Name()
		if ext := strings.ToLower(filepath.Ext(name)); name[0] != '.' && (ext == ".yaml" || ext == ".yml") {
			files = append(files, filepath.Join(path, name))
		}
	}
	if err == nil && len(files) == 0 {
		err = errors.New(path + " holds no .yaml or .yml file")
	}
	return files, err
}
