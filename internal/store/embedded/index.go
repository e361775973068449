package embedded

// An index finds entries by the hash of their key. It is an open-addressing
// table of plain numbers, so the garbage collector never looks inside it.
type index struct {
	slots []slot // a power of two of them
}

// A slot holds the low half of a hash and a position plus one. Zero is empty.
type slot uint64

func newSlot(hash uint64, pos int) slot { return slot(hash<<32 | uint64(pos+1)) }

func (s slot) hash() uint32 { return uint32(s >> 32) }
func (s slot) pos() int     { return int(uint32(s)) - 1 }

const minSlots = 8

func (x *index) mask() uint32 { return uint32(len(x.slots) - 1) }

func (x *index) insert(s slot) {
	i := s.hash() & x.mask()
	for x.slots[i] != 0 {
		i = (i + 1) & x.mask()
	}
	x.slots[i] = s
}

func (x *index) locate(s slot) uint32 {
	i := s.hash() & x.mask()
	for x.slots[i] != s {
		i = (i + 1) & x.mask()
	}
	return i
}

func (x *index) replace(old, next slot) { x.slots[x.locate(old)] = next }

// remove empties a slot and moves later ones back, so that no probe for them
// stops at the gap.
func (x *index) remove(s slot) {
	gap, mask := x.locate(s), x.mask()
	for i := (gap + 1) & mask; x.slots[i] != 0; i = (i + 1) & mask {
		if home := x.slots[i].hash() & mask; (i-home)&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = 0
}

// fit keeps the index between an eighth and three quarters full.
func (x *index) fit(count int) {
	size := len(x.slots)
	switch {
	case count*4 > size*3:
		size *= 2
	case count*8 < size && size > minSlots:
		size /= 2
	default:
		return
	}
	old := x.slots
	x.slots = make([]slot, size)
	for _, s := range old {
		if s != 0 {
			x.insert(s)
		}
	}
}
