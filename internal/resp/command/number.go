package command

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
)

// parseInt reads a 64-bit integer in the one spelling that Redis accepts: no
// plus sign, space or leading zero.
func parseInt(b []byte) (int64, bool) {
	digits, negative := bytes.CutPrefix(b, []byte{'-'})
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(b) > 1 {
		return 0, false
	}
	var n uint64
	for _, d := range digits {
		if d < '0' || d > '9' {
			return 0, false
		}
		n = n*10 + uint64(d-'0')
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n <= math.MaxInt64
}

// addInt returns a+b, and whether it fits.
func addInt(a, b int64) (int64, bool) {
	sum := a + b
	return sum, sum > a == (b > 0)
}

// maxFloatSize is the longest spelling of a number that is read.
const maxFloatSize = 5 << 10

// parseFloat reads a double. It accepts the infinities, but not NaN.
func parseFloat(b []byte) (float64, bool) {
	if len(b) > maxFloatSize || bytes.IndexByte(b, '_') >= 0 {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(b), 64)
	return f, err == nil && !math.IsNaN(f)
}

// appendFloat spells f as Redis spells a score: the shortest digits that read
// back the same, with an exponent only far from 1.
func appendFloat(buf []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(buf, "nan"...)
	case math.IsInf(f, 1):
		return append(buf, "inf"...)
	case math.IsInf(f, -1):
		return append(buf, "-inf"...)
	case f == math.Trunc(f) && math.Abs(f) <= 1<<62:
		return strconv.AppendFloat(buf, f, 'f', 0, 64)
	}
	var scratch [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(scratch[:0], f, 'e', -1, 64), []byte{'e'})
	exponent, _ := strconv.Atoi(string(power))
	digits := max(1, len(bytes.TrimPrefix(mantissa, []byte{'-'}))-1)
	decimals := digits - 1 - exponent
	if decimals > -8 && decimals < 7 || decimals > 0 && exponent > -4 && exponent < 4 {
		return strconv.AppendFloat(buf, f, 'f', -1, 64)
	}
	buf = append(append(buf, mantissa...), 'e', power[0])
	return append(buf, bytes.TrimLeft(power[1:], "0")...)
}

// Redis adds decimal strings as x87 long doubles, which is why its 0.1 plus 0.2
// is 0.3. These are that type's bits of mantissa and its greatest exponent.
const (
	longPrecision = 64
	longExponent  = 16384
)

// parseLongFloat reads an operand of INCRBYFLOAT or HINCRBYFLOAT.
func parseLongFloat(b []byte) (*big.Float, bool) {
	if f, ok := parseFloat(b); ok && math.IsInf(f, 0) {
		return big.NewFloat(f), true
	}
	if len(b) > maxFloatSize || bytes.ContainsAny(b, "pP") {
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
