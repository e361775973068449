// Package manual has only tests: that the links of the manual resolve and its
// examples run.
package manual
