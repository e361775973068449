// Package billing holds the meters to the count that an upstream keeps itself.
package billing
