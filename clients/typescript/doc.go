// Package typescript runs the tests of the TypeScript client against a server.
package typescript
