// Package test holds test rigs, and the suites that span packages or drive other
// programs.
//
// It may import anything, and only tests may import it.
package test
