package testkit

// Must returns the value of a step that a test only needs to succeed, and
// panics on its error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
