// Package listen holds what a listener needs whatever its protocol, such as
// certificates and bounds on stalled connections.
//
// It may import base.
package listen
