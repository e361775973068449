package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config/domains"
)

// Envoy is how the gRPC rate limit service answers.
type Envoy struct {
	Domains        domains.Set // from the config files of envoyproxy/ratelimit
	OmitHeaders    bool
	CalendarMonths bool
}

func envoyShape(e *Envoy) shape {
	var paths []string
	path := func(into *string) shape {
		return text(into).then(func(p place) { e.readPath(p, p.resolve(*into)) })
	}
	return object(
		optional("ratelimit_files", several(&paths, path), "Config files of envoyproxy/ratelimit, or directories of them."),
		optional("calendar_months", boolean(&e.CalendarMonths), "The unit month is that of the calendar in UTC, not 30 days."),
		optional("omit_headers", boolean(&e.OmitHeaders), "Give Envoy no headers or body for its client."),
	)
}

func (e *Envoy) readPath(p place, path string) {
	for _, file := range p.filesAt(path, nil) {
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

// filesAt returns a file, or the YAML files in and below a directory, whose
// parents have been entered. It skips hidden names, under which Kubernetes keeps
// a second copy of each, and follows links, by which Kubernetes shows the first.
func (p place) filesAt(path string, parents []fs.FileInfo) (files []string) {
	p.sources.add(path)
	info := p.sources[path]
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case info != nil && info.IsDir():
	case parents == nil, ext == ".yaml", ext == ".yml":
		return []string{path}
	default:
		p.warn("%s is not read, as its name does not end in .yaml or .yml; ratelimit would read it", path)
		return nil
	}
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		return nil
	}
	entries, err := os.ReadDir(path)
	p.report(err)
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '.' {
			files = append(files, p.filesAt(filepath.Join(path, name), append(slices.Clip(parents), info))...)
		}
	}
	if err == nil && parents == nil && len(files) == 0 {
		p.fail("%s holds no .yaml or .yml file", path)
	}
	return files
}
