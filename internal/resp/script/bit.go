package script

import (
	"fmt"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"
)

// bitFunctions is the BitOp library, which works on signed 32-bit integers.
func bitFunctions() functions {
	return functions{
		"tobit":   unaryBits(func(a uint32) uint32 { return a }),
		"bnot":    unaryBits(func(a uint32) uint32 { return ^a }),
		"bswap":   unaryBits(bits.ReverseBytes32),
		"band":    foldBits(func(a, b uint32) uint32 { return a & b }),
		"bor":     foldBits(func(a, b uint32) uint32 { return a | b }),
		"bxor":    foldBits(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  foldBits(func(a, n uint32) uint32 { return a << (n & 31) }),
		"rshift":  foldBits(func(a, n uint32) uint32 { return a >> (n & 31) }),
		"arshift": foldBits(func(a, n uint32) uint32 { return uint32(int32(a) >> (n & 31)) }),
		"rol":     foldBits(func(a, n uint32) uint32 { return bits.RotateLeft32(a, int(n&31)) }),
		"ror":     foldBits(func(a, n uint32) uint32 { return bits.RotateLeft32(a, -int(n&31)) }),
		"tohex":   toHex,
	}
}

func checkBits(state *lua.LState, n int) uint32 {
	return uint32(int64(math.Mod(math.RoundToEven(float64(state.CheckNumber(n))), 1<<32)))
}

func unaryBits(op func(uint32) uint32) lua.LGFunction {
	return func(state *lua.LState) int { return result(state, lua.LNumber(int32(op(checkBits(state, 1))))) }
}

func foldBits(op func(a, b uint32) uint32) lua.LGFunction {
	return func(state *lua.LState) int {
		value := checkBits(state, 1)
		for n := 2; n <= state.GetTop(); n++ {
			value = op(value, checkBits(state, n))
		}
		return result(state, lua.LNumber(int32(value)))
	}
}

func toHex(state *lua.LState) int {
	format, digits := "%08x", max(optInt(state, 2, 8), -8)
	if digits < 0 {
		format, digits = "%08X", -digits
	}
	return result(state, lua.LString(fmt.Sprintf(format, checkBits(state, 1))[8-min(digits, 8):]))
}
