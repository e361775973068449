// Package contract has no code. Its tests hold the project to what it promises
// the programs that import it.
package contract
