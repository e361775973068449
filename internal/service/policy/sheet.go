package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file holds the stored form of a meter's month: sheetForm, and then for each
// unit its name and its amounts from the first day to the last that has any.

const (
	sheetForm     = 16
	maxSheetUnits = 256
	maxAmount     = 1 << 62
)

// appendSheetKey appends "penstock:meter:{tenant}:policy:2026-01".
func appendSheetKey(buf []byte, tenant, policy string, m month) []byte {
	buf = appendEscaped(append(appendEscaped(append(buf, meterPrefix...), tenant), "}:"...), policy)
	y, n := int(m/12), int(m%12+1)
	digit := func(n int) byte { return byte('0' + n%10) }
	return append(buf, ':', digit(y/1000), digit(y/100), digit(y/10), digit(y), '-', digit(n/10), digit(n))
}

// parseSheetKey returns the row of the month's first day, without unit and amount.
func parseSheetKey(key string) (row core.MeterRow, ok bool) {
	rest, ok := strings.CutPrefix(key, meterPrefix)
	tenant, rest, _ := strings.Cut(rest, "}:")
	policy, date, _ := strings.Cut(rest, ":")
	tenant, tenantErr := url.PathUnescape(tenant)
	day, dayErr := time.Parse("2006-01", date)
	return core.MeterRow{Day: day, Tenant: tenant, Policy: policy}, ok && tenantErr == nil && dayErr == nil
}

// eachUnit visits the units of a stored month. The unit of the cost has no name.
func eachUnit(data []byte, visit func(unit, amounts []byte)) error {
	if len(data) == 0 {
		return nil
	}
	in := codec.NewReader(data)
	if in.Byte() != sheetForm {
		return core.ErrWrongType
	}
	for in.More() {
		visit(in.Bytes(), in.Bytes())
	}
	return in.Err()
}

// addToSheet appends to an empty buf the month in data with a charge added to one
// day. A month that has nothing left is empty.
func addToSheet(buf, data []byte, day int, cost int64, units map[string]int64) ([]byte, error) {
	var room [4][]byte
	known := room[:0]
	buf = append(buf, sheetForm)
	err := eachUnit(data, func(unit, amounts []byte) {
		n := cost
		if known = append(known, unit); len(unit) > 0 {
			n = units[string(unit)]
		}
		buf = appendUnit(buf, unit, amounts, day, n)
	})
	count := len(known)
	add := func(unit string, n int64) {
		if n != 0 && !slices.ContainsFunc(known, func(name []byte) bool { return string(name) == unit }) {
			buf, count = appendUnit(buf, unit, nil, day, n), count+1
		}
	}
	add("", cost)
	for unit, n := range units {
		add(unit, n)
	}
	if count > maxSheetUnits {
		return buf, invalid("units", fmt.Sprintf("would give the meter more than %d units in a month", maxSheetUnits))
	}
	if len(buf) == 1 {
		return buf[:0], err
	}
	return buf, err
}

// appendUnit adds n to one day. It runs on every check, so it decodes no other day.
func appendUnit[T string | []byte](buf []byte, unit T, amounts []byte, day int, n int64) []byte {
	start := 0
	for ; day > 1 && start < len(amounts); start++ {
		if amounts[start] < 0x80 { // the last byte of a varint
			day--
		}
	}
	var room [160]byte
	out := append(append(room[:0], amounts[:start]...), make([]byte, day-1)...)
	in := codec.NewReader(amounts[start:])
	out = codec.AppendInt(out, min(max(in.Int()+n, -maxAmount), maxAmount))
	if out = bytes.TrimRight(append(out, in.Rest()...), "\x00"); len(out) == 0 { // only a zero ends in that byte
		return buf
	}
	return codec.AppendBytes(codec.AppendBytes(buf, unit), out)
}

// readSheet returns the rows under a key, by day and unit.
func readSheet(tx backend.Tx, key []byte) (rows []core.MeterRow, err error) {
	v, err := getCounter(tx, key)
	if err != nil {
		return nil, err
	}
	first, _ := parseSheetKey(string(key))
	err = eachUnit(v.Data, func(unit, amounts []byte) {
		row := first
		row.Unit = cmp.Or(string(unit), core.Requests)
		for in := codec.NewReader(amounts); in.More(); row.Day = row.Day.Add(24 * time.Hour) {
			if row.Amount = in.Int(); row.Amount != 0 {
				rows = append(rows, row)
			}
		}
	})
	slices.SortFunc(rows, compareRows)
	return rows, err
}

func compareRows(a, b core.MeterRow) int {
	return cmp.Or(a.Day.Compare(b.Day), strings.Compare(a.Unit, b.Unit))
}
