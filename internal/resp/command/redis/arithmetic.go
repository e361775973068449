package redis

import (
	"bytes"
	"math"
	"math/big"

	"github.com/penstock-gateway/penstock/internal/resp/command"
)

// addInt returns a+b, and whether it fits.
func addInt(a, b int64) (int64, bool) {
	sum := a + b
	return sum, sum > a == (b > 0)
}

// Redis adds decimal strings as x87 long doubles, which is why its 0.1 plus 0.2
// is 0.3. These are that type's bits of mantissa and its greatest exponent.
const (
	longPrecision = 64
	longExponent  = 16384
)

// parseLongFloat reads an operand of INCRBYFLOAT or HINCRBYFLOAT.
func parseLongFloat(b []byte) (*big.Float, bool) {
	if f, ok := command.ParseFloat(b); ok && math.IsInf(f, 0) {
		return big.NewFloat(f), true
	}
	if len(b) > command.MaxFloatSize || bytes.ContainsAny(b, "pP") {
		return nil, false
	}
	f, _, err := big.ParseFloat(string(b), 10, longPrecision, big.ToNearestEven)
	if err != nil {
		return nil, false
	}
	exponent := f.MantExp(nil)
	return f, -longExponent < exponent && exponent <= longExponent
}

// addLongFloats returns the sum as it is stored and answered.
func addLongFloats(a, b *big.Float) ([]byte, error) {
	if a.IsInf() || b.IsInf() {
		return nil, errNotFinite
	}
	sum := new(big.Float).SetPrec(longPrecision).Add(a, b)
	if sum.MantExp(nil) > longExponent {
		return nil, errNotFinite
	}
	text := bytes.TrimSuffix(bytes.TrimRight(sum.Append(nil, 'f', 17), "0"), []byte{'.'})
	if string(text) == "-0" {
		return text[1:], nil
	}
	return text, nil
}
