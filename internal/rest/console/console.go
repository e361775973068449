// Package console holds the pages that the server shows in a browser. They are
// served as they are written, and use only the public REST API.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// Trusted Types, with no policy to make any, turns innerHTML and its kin into errors.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Routes returns the handlers of the console and of the OpenAPI document spec,
// by path. They show no data, so they need no access key.
func Routes(spec []byte) map[string]http.Handler {
	routes := map[string]http.Handler{
		"/openapi.yaml": file(".yaml", spec),
		"/openapi.json": asJSON(spec),
		"/docs": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "./#api") // relative, as a proxy in front may add a prefix
			w.WriteHeader(http.StatusFound)
		}),
	}
	// Reading what is embedded cannot fail.
	_ = fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			data, _ := static.ReadFile(name)
			routes["/console"+strings.TrimPrefix(name, "static")] = file(path.Ext(name), data)
		}
		return nil
	})
	routes["/"] = routes["/console/index.html"]
	delete(routes, "/console/index.html")
	return routes
}

func file(extension string, data []byte) http.Handler {
	version := fmt.Sprintf(`"%.12x"`, sha256.Sum256(data))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Type", mediaType(extension))
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-cache")
		h.Set("ETag", version)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})
}

// mediaType does not ask the system, where a wrong entry for .js would stop every module from loading.
func mediaType(extension string) string {
	return map[string]string{
		".html": "text/html; charset=utf-8",
		".js":   "text/javascript; charset=utf-8",
		".css":  "text/css; charset=utf-8",
		".svg":  "image/svg+xml",
		".json": "application/json",
		".yaml": "application/yaml",
	}[extension]
}
