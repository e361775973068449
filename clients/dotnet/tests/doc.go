// Package tests builds the .NET packages and runs their tests against a real
// server. It has nothing to import.
package tests
