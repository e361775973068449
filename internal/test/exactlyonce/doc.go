// Package exactlyonce kills two instances of examples/payments under retrying
// clients, amid faults of Penstock, PostgreSQL and the network, and checks that
// each key ends with one row and one answer. It sees the programs only from outside.
package exactlyonce
