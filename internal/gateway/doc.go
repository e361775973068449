// Package gateway holds what gateways and the proxy need to apply the routes of a
// config file: finding a request's route and identity, and Envoy's rate limit service.
//
// It may import config, service, store, httpx, rules and base.
package gateway
