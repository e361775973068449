package limit

import "math/bits"

// mulDiv divides a*b + add by d, in 128 bits. Only add may be negative, and the
// sum may not be. A quotient above MaxUsed is returned as MaxUsed.
func mulDiv(a, b, add, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(add), 0)
	hi += carry + uint64(add>>63) // the upper half of add, sign-extended
	if hi >= uint64(d) {
		return MaxUsed, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, MaxUsed)), int64(r)
}
