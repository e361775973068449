// Package openapi has only tests: that openapi.yaml breaks no client of
// recorded.yaml. It is a module of its own to keep oasdiff out of the product's.
package openapi
