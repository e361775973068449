// Package contract holds the project to what it promises its users: the Go API,
// the command line, the RESP commands and the fields of the config file. Each
// has a file under records/ with one promise a line, so that every change to
// them shows in a diff. Only tests import this package.
//
// The REST API is checked by the module in openapi/.
package contract
