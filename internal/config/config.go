// Package config reads the config file, in YAML or JSON, and watches it for
// changes. Whatever is wrong with a file is reported with its line and field.
//
// It may import service, httpx and base.
package config

import (
	"encoding/json"
	"io"
	"net/netip"
	"os"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/jwtauth"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
)

// A Config is a file that has passed every check. Treat it as read-only.
type Config struct {
	Policies   []core.Policy // in the order of the file
	Tenants    []core.Tenant
	AccessKeys []AccessKey
	MemoryCaps map[string]int64 // in bytes, by namespace
	Webhook    *Webhook         // nil if the file has none

	Upstreams         []Upstream
	Routes            []Route
	PathCase          match.Case
	TrustedProxies    []netip.Prefix
	CredentialHeaders []string
	JWT               *jwtauth.Options // nil if the file has none
	Shed              *Shed            // likewise
	Reserve           *settings.Reserve
	CORS              *CORS // also in each route that sets none
	Tracing           Tracing
	AccessLog         bool

	Envoy Envoy

	// Warnings are what is allowed but probably not meant.
	Warnings Problems

	// GatewayCaveats are the limits that only the proxy can apply in full.
	GatewayCaveats Problems
}

// Catalog returns the policies, tenants and access keys.
func (c *Config) Catalog() catalog.Static {
	return catalog.Static{Policies: c.Policies, Tenants: c.Tenants, Keys: c.AccessKeys}
}

// An Option changes how a file is loaded.
type Option func(*reading)

// SecretsOptional makes a secret or key file that is missing on this machine a
// warning, and leaves out the access key that needs it. It is for programs that
// read a server's file without being that server.
func SecretsOptional(r *reading) { r.secretsOptional = true }

// Load reads and checks a file. A fault in its content is a [Problems].
func Load(path string, options ...Option) (*Config, error) {
	return newReading(path, options).load()
}

// Schema returns the JSON Schema of the file, for editors.
func Schema() []byte {
	s := new(Config).shape().schema()
	s["$schema"] = "http://json-schema.org/draft-07/schema#"
	s["title"] = "Penstock config file"
	text, _ := json.MarshalIndent(s, "", "  ") // holds only maps, lists and text
	return append(text, '\n')
}

func newReading(path string, options []Option) *reading {
	r := &reading{file: path, sources: snapshot{}}
	for _, option := range options {
		option(r)
	}
	return r
}

func (r *reading) load() (*Config, error) {
	data, err := r.readFile(r.file)
	if err != nil {
		return nil, err
	}
	return r.parse(data)
}

// readFile reads enough of a file to tell whether it is larger than MaxSize.
func (r *reading) readFile(path string) ([]byte, error) {
	r.sources.add(path)
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// root returns the place of the whole file, unless its syntax is at fault.
func (r *reading) root(data []byte) (place, bool) {
	node, fault := parseTree(r.file, data)
	if fault != nil {
		r.errors = append(r.errors, Problem{File: r.file, Line: fault.line, Message: fault.message})
		return place{}, false
	}
	r.blank = isNull(node)
	root := place{reading: r, node: node, line: node.Line}
	if isConfigMap(root) {
		root.fail("this is a Kubernetes ConfigMap; mount it and name the mounted file or directory, or save what is under data as a file")
		return place{}, false
	}
	return root, true
}

func isConfigMap(root place) bool {
	root.reading = new(reading) // faults are reported when the file is read
	return root.at("kind").node.Value == "ConfigMap"
}

func (r *reading) parse(data []byte) (*Config, error) {
	var c Config
	switch root, ok := r.root(data); {
	case !ok:
	case isRatelimitFile(root):
		c.Envoy.readDomain(root)
	default:
		c.shape().read(root)
	}
	if len(r.errors) > 0 {
		return nil, r.errors.sorted()
	}
	c.Warnings = r.warnings.sorted()
	return &c, nil
}

func (c *Config) shape() shape {
	return object(
		optional("$schema", text(new(string)), "Where an editor finds this schema."),
		optional("policies", entries(&c.Policies, policyShape), "Named sets of limits."),
		optional("tenants", entries(&c.Tenants, tenantShape), "The customers that differ from the default, by name."),
		optional("webhook", present(&c.Webhook, webhookShape), "Where the alerts of notify_at are sent."),
		optional("upstreams", entries(&c.Upstreams, upstreamShape), "The services that the proxy's routes can name."),
		optional("routes", list(&c.Routes, routeShape), "What the proxy and the gateway checks apply to a request. The first match wins."),
		optional("ignore_path_case", pathCaseShape(&c.PathCase), "Whether the service takes /Orders for /orders. By default a request must suit both."),
		optional("trusted_proxies", several(&c.TrustedProxies, network), "The addresses and networks whose X-Forwarded-For is believed."),
		optional("credential_headers", several(&c.CredentialHeaders, headerName), "Headers that carry credentials, besides Authorization and X-Api-Key."),
		optional("jwt", present(&c.JWT, jwtShape), "How to verify the tokens that routes take claims from."),
		optional("shed", present(&c.Shed, shedShape), "Refuse requests by priority as one proxy fills up."),
		optional("reserve", present(&c.Reserve, reserveShape), "Keep part of the capacity of all proxies for critical routes."),
		optional("cors", switchable(&c.CORS, corsShape), "Which web pages may call, unless a route says otherwise."),
		optional("tracing", tracingShape(&c.Tracing), "How the proxy starts a trace for a request that has none, or false for not at all."),
		optional("access_log", boolean(&c.AccessLog), "Have the proxy log each request."),
		optional("envoy", envoyShape(&c.Envoy), "How the gRPC rate limit service answers Envoy."),
		optional("namespaces", named(&c.MemoryCaps, namespaceShape), "Bounds on the server's namespaces, by name."),
		optional("access_keys", list(&c.AccessKeys, accessKeyShape), "The keys that clients of the server show."),
	).then(c.checkReferences).then(c.checkUpstreams).then(c.inheritCORS).then(c.checkWebhook)
}

func pathCaseShape(c *match.Case) shape {
	var ignored bool
	return boolean(&ignored).then(func(place) {
		if *c = match.CaseMatters; ignored {
			*c = match.CaseIgnored
		}
	})
}
