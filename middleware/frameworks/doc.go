// Package frameworks tests the middleware under echo and gin. It is a module of
// its own, so that Penstock does not depend on them.
package frameworks
