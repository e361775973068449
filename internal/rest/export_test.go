package rest

// The gateway's tests give it a store that fails.
type (
	Gateway        = gateway
	GatewayOptions = gatewayOptions
)

var NewGateway = newGateway
