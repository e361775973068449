package redis

import "github.com/penstock-gateway/penstock/internal/resp/command"

// maxLCSCells bounds the table of LCS, which is filled while its keys are locked.
const maxLCSCells = 16 << 20

// A commonRun is a stretch of n bytes that starts at a in one string and at b in
// the other.
type commonRun struct{ a, b, n int }

func lcsCmd(c *command.Call) error {
	a, errA := loadStr(c, c.Args[1])
	b, errB := loadStr(c, c.Args[2])
	if errA != nil || errB != nil {
		return command.Error("ERR The specified keys must contain string values")
	}
	var onlyLength, indexes, withLengths bool
	var shortest int64
	p := c.Parse(3)
	for p.More() {
		switch {
		case p.Word("LEN"):
			onlyLength = true
		case p.Word("IDX"):
			indexes = true
		case p.Word("WITHMATCHLEN"):
			withLengths = true
		case p.Word("MINMATCHLEN"):
			shortest = p.Int()
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if onlyLength && indexes {
		p.Fail(command.Error("ERR If you want both the length and indexes, please just use IDX."))
	}
	if int64(len(a.text))*int64(len(b.text)) > maxLCSCells {
		p.Fail(command.Errorf("ERR the lengths of the strings multiply to more than %d", maxLCSCells))
	}
	if err := p.End(); err != nil {
		return err
	}

	runs := commonRuns(a.text, b.text)
	var common []byte
	for i := len(runs) - 1; i >= 0; i-- {
		common = append(common, a.text[runs[i].a:][:runs[i].n]...)
	}
	switch {
	case onlyLength:
		c.Count(len(common))
	case indexes:
		c.Map(2)
		c.Text("matches")
		answerRuns(c.Reply, runs, shortest, withLengths)
		c.Text("len")
		c.Count(len(common))
	default:
		c.Bulk(common)
	}
	return nil
}

// commonRuns returns a longest common subsequence as runs, the last first.
func commonRuns(a, b []byte) (runs []commonRun) {
	if len(a) == 0 || len(b) == 0 {
		return nil
	}
	// longest[i*width+j] is the answer's length for a[:i] and b[:j]. It cannot
	// pass the square root of maxLCSCells.
	width := len(b) + 1
	longest := make([]uint16, (len(a)+1)*width)
	for i := range a {
		above, row := longest[i*width:], longest[(i+1)*width:]
		for j := range b {
			if row[j+1] = max(above[j+1], row[j]); a[i] == b[j] {
				row[j+1] = above[j] + 1
			}
		}
	}
	for i, j := len(a), len(b); i > 0 && j > 0; {
		switch {
		case a[i-1] == b[j-1]:
			if len(runs) == 0 || runs[len(runs)-1].a != i || runs[len(runs)-1].b != j {
				runs = append(runs, commonRun{})
			}
			i, j = i-1, j-1
			runs[len(runs)-1] = commonRun{i, j, runs[len(runs)-1].n + 1}
		case longest[(i-1)*width+j] > longest[i*width+j-1]:
			i--
		default:
			j--
		}
	}
	return runs
}

func answerRuns(r *command.Reply, runs []commonRun, shortest int64, withLengths bool) {
	all, shown := r.Mark(), 0
	for _, run := range runs {
		if int64(run.n) < shortest {
			continue
		}
		shown++
		one, fields := r.Mark(), 2
		for _, start := range []int{run.a, run.b} {
			r.Array(2)
			r.Count(start)
			r.Count(start + run.n - 1)
		}
		if withLengths {
			r.Count(run.n)
			fields++
		}
		r.ArrayAt(one, fields)
	}
	r.ArrayAt(all, shown)
}
