package valkeystore

import "slices"

const maxLargeCells = 1 << 14

// largeCells are the names of cells that were large when this node last saw them.
// Nothing else tells, before a read, that its reply will hold up a connection.
type largeCells map[string]struct{}

func (l *largeCells) note(name, content string) {
	if len(content) <= maxCopySize {
		delete(*l, name)
		return
	}
	if *l == nil || len(*l) >= maxLargeCells {
		*l = largeCells{}
	}
	(*l)[name] = struct{}{}
}

func (l *largeCells) among(items []item) bool {
	return len(*l) > 0 && slices.ContainsFunc(items, func(it item) bool {
		_, large := (*l)[it.name]
		return large
	})
}
