package differential

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// This file holds all that the comparison lets pass: what chance, the clock or
// an unspecified order decides, and the differences that docs/reference/redis.md lists.

// withOptions gives the arity in Redis of commands that take more in Penstock.
var withOptions = map[string]int{
	"INCR": 2, "DECR": 2, "INCRBY": 3, "DECRBY": 3, "INCRBYFLOAT": 3, "HINCRBY": 4, "ZINCRBY": 4,
}

// isComparable reports whether both servers must answer a command alike, and soon.
// Damage can make one that does not.
func isComparable(args []string) bool {
	name := strings.ToUpper(args[0])
	for i := 1; i < len(args); i++ {
		n, err := strconv.ParseFloat(args[i], 64)
		if err == nil && !comparableNumber(name, strings.ToUpper(args[i-1]), i, len(args), n) {
			return false
		}
	}
	byMember := strings.Contains(name, "LEX") || slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, "BYLEX") })
	switch {
	case byMember:
		return len(args) < 2 || args[1] == "lex"
	case withOptions[name] > 0:
		return len(args) <= withOptions[name]
	case name == "XGROUP":
		return len(args) <= 7 || len(args) == 8 && slices.Contains(args, "MKSTREAM") // Penstock lets options repeat
	case name == "XPENDING":
		return len(args) <= 7 || args[3] == "IDLE" // Redis ignores what follows the consumer
	case strings.HasSuffix(name, "BYSCORE") || name == "ZCOUNT" || slices.Contains(args, "BYSCORE"):
		return !slices.Contains(args, "") && !slices.Contains(args, "(") // Redis reads an empty bound as 0
	case name == "XREAD":
		return !slices.Contains(args, "+") // newer than Redis 7.2
	}
	return true
}

// comparableNumber looks at the number n, which is argument i and follows a word.
func comparableNumber(name, follows string, i, args int, n float64) bool {
	soon := n > 0 && n < 1e6 // a time that could pass between the two servers' replies
	switch name {
	case "BLPOP", "BRPOP", "BLMOVE", "BRPOPLPUSH", "BZPOPMIN", "BZPOPMAX":
		return i != args-1 || n < 0 || n == 0.001
	case "BLMPOP", "BZMPOP":
		return i != 1 || n < 0 || n == 0.001
	case "XREAD", "XREADGROUP":
		return follows != "BLOCK" || n < 0 || n == 1
	case "EXPIRE", "PEXPIRE", "SETEX", "PSETEX":
		return i != 2 || !soon
	case "SET", "GETEX":
		return follows != "EX" && follows != "PX" || !soon
	case "XCLAIM", "XAUTOCLAIM", "XPENDING":
		return i != 4 && follows != "IDLE" || !soon
	case "SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER":
		return n > -1e6
	case "SELECT", "MOVE", "COPY":
		return math.Abs(n) < 1e9 // Redis has another message beyond 32 bits
	case "LSET":
		return math.Abs(n) < 1e9 // Redis cuts the index to 32 bits
	case "SETRANGE":
		return n < 1e6 // strings have a lower limit
	case "HSCAN", "SSCAN", "ZSCAN":
		return i != 2 || n == 0 // cursors are private
	}
	return true
}

// normalize takes out of a reply what may differ.
func normalize(args []string, r reply) reply {
	if r.failed() {
		r.text = wording(r.text)
		return r
	}
	if r.kind == '+' {
		return r
	}
	name := strings.ToUpper(args[0])
	if name[0] == 'Z' || strings.HasPrefix(name, "BZ") {
		respellHuge(&r)
	}
	switch name {
	case "KEYS", "SMEMBERS", "SUNION", "SINTER", "SDIFF":
		sortItems(r)
	case "HGETALL":
		if args[1] == "bighash" {
			pairs := slices.Collect(slices.Chunk(r.items, 2))
			slices.SortFunc(pairs, func(a, b []reply) int { return strings.Compare(a[0].text, b[0].text) })
			r.items = slices.Concat(pairs...)
		}
	case "SCAN", "SSCAN":
		sortItems(r.items[1])
	case "RANDOMKEY", "SPOP", "SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER":
		blank(&r)
	case "XPENDING":
		for _, pending := range r.items {
			if len(args) > 3 {
				blank(&pending.items[2])
			}
		}
	case "XINFO":
		blankInfo(&r)
	}
	return r
}

// wording drops the pointers to HELP, which Penstock does not have.
func wording(message string) string {
	message, _, _ = strings.Cut(message, ". Try ")
	return message
}

// agree reports whether two normalized replies to a command count as the same.
func agree(args []string, ours, theirs reply) bool {
	name := strings.ToUpper(args[0])
	if name == "GETEX" && theirs.failed() && (ours.kind == '_' || ours.text == nullLength || strings.HasPrefix(ours.text, "WRONGTYPE")) {
		return true // Redis 7.2 looks at the key before the time, and Valkey after
	}
	if ours.kind != ':' || theirs.kind != ':' || !strings.HasSuffix(name, "TTL") && !strings.HasSuffix(name, "EXPIRETIME") {
		return ours.String() == theirs.String()
	}
	slack := int64(60)
	if name[0] == 'P' {
		slack *= 1000
	}
	a, _ := strconv.ParseInt(ours.text, 10, 64)
	b, _ := strconv.ParseInt(theirs.text, 10, 64)
	return a == b || a > 0 && b > 0 && max(a-b, b-a) <= slack
}

// respellHuge rewrites scores for which Redis may not find the shortest digits,
// as with 99999999999999990000000 for 1e+23.
func respellHuge(r *reply) {
	if f, err := strconv.ParseFloat(r.text, 64); err == nil && math.Abs(f) > 1e18 && !math.IsInf(f, 0) {
		r.text = strconv.FormatFloat(f, 'e', -1, 64)
	}
	for i := range r.items {
		respellHuge(&r.items[i])
	}
}

func sortItems(r reply) {
	slices.SortFunc(r.items, func(a, b reply) int { return strings.Compare(a.text, b.text) })
}

// blank keeps only the shape of a reply.
func blank(r *reply) {
	if r.text != nullLength {
		r.text = ""
	}
	for i := range r.items {
		blank(&r.items[i])
	}
}

// blankInfo hides the times in a reply of XINFO, Redis's internals, and the two
// counts that Redis estimates and Penstock knows.
func blankInfo(r *reply) {
	for i := range r.items {
		if i%2 == 0 {
			blankInfo(&r.items[i])
			continue
		}
		switch value := &r.items[i]; r.items[i-1].text {
		case "radix-tree-keys", "radix-tree-nodes", "idle", "seen-time", "lag", "entries-read", "inactive", "active-time":
			*value = reply{}
		case "pending":
			for _, pending := range value.items {
				blank(&pending.items[len(pending.items)-2])
			}
		default:
			blankInfo(value)
		}
	}
}
