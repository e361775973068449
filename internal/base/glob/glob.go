// Package glob matches the patterns of KEYS, SCAN and PSUBSCRIBE.
package glob

// Match reports whether name matches pattern, byte by byte: * stands for any
// run, ? for any one, [a-c] and [^a-c] for one in or outside a class, and a
// backslash takes the next byte as it is. Every pattern is valid.
//
// Only the last star is ever tried again, so no pattern takes longer than the
// product of the two lengths.
func Match[P, N ~string | ~[]byte](pattern P, name N) bool {
	p, n := 0, 0
	afterStar, retry := -1, 0
	for n < len(name) {
		if p < len(pattern) {
			if pattern[p] == '*' {
				p++
				afterStar, retry = p, n
				continue
			}
			if next, ok := matchOne(pattern, p, name[n]); ok {
				p, n = next, n+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		retry++
		p, n = afterStar, retry
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchOne matches b against the element at p, and returns where the next starts.
func matchOne[P ~string | ~[]byte](pattern P, p int, b byte) (next int, ok bool) {
	switch {
	case pattern[p] == '?':
		return p + 1, true
	case pattern[p] == '[':
		return matchClass(pattern, p+1, b)
	case pattern[p] == '\\' && p+1 < len(pattern):
		p++
	}
	return p + 1, pattern[p] == b
}

// matchClass is matchOne for the class whose contents start at p. The end of
// the pattern closes a class that is still open.
func matchClass[P ~string | ~[]byte](pattern P, p int, b byte) (next int, ok bool) {
	negated := p < len(pattern) && pattern[p] == '^'
	if negated {
		p++
	}
	for ; p < len(pattern) && pattern[p] != ']'; p++ {
		low, high := pattern[p], pattern[p]
		switch {
		case low == '\\' && p+1 < len(pattern):
			p++
			low, high = pattern[p], pattern[p]
		case p+2 < len(pattern) && pattern[p+1] == '-':
			p += 2
			high = pattern[p]
		}
		ok = ok || min(low, high) <= b && b <= max(low, high)
	}
	return min(p+1, len(pattern)), ok != negated
}
