// Package payload turns the values of typed jobs and events into bytes and back.
package payload

import "encoding/json"

// Encode returns a []byte as it is, and anything else as JSON.
func Encode[T any](value T) ([]byte, error) {
	if raw, ok := any(&value).(*[]byte); ok {
		return *raw, nil
	}
	return json.Marshal(value)
}

// Decode reverses [Encode].
func Decode[T any](data []byte) (value T, err error) {
	if raw, ok := any(&value).(*[]byte); ok {
		*raw = data
		return value, nil
	}
	err = json.Unmarshal(data, &value)
	return value, err
}
