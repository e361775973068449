package command

import (
	"bytes"
	"math"
	"strconv"
)

// ParseInt reads a 64-bit integer in the one spelling that Redis accepts: no
// plus sign, space or leading zero.
func ParseInt(b []byte) (int64, bool) {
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

// MaxFloatSize is the longest spelling of a number that is read.
const MaxFloatSize = 5 << 10

// ParseFloat reads a double. It accepts the infinities, but not NaN.
func ParseFloat(b []byte) (float64, bool) {
	if len(b) > MaxFloatSize || bytes.IndexByte(b, '_') >= 0 {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(b), 64)
	return f, err == nil && !math.IsNaN(f)
}

// AppendFloat spells f as Redis spells a score: the shortest digits that read
// back the same, with an exponent only far from 1.
func AppendFloat(buf []byte, f float64) []byte {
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
