package differential

import (
	"strconv"
	"testing"

	"github.com/penstock-gateway/penstock/internal/node"
)

// Cursors differ between servers, so scans are held to their guarantee instead.
func TestScansReturnWhatStays(t *testing.T) {
	addr, _ := startPenstock(t, node.Config{})
	c := dial(t, addr, 2)
	const size = 400
	for _, kind := range []struct {
		scan, remove string
		add          func(key, name string) reply
	}{
		{"HSCAN", "HDEL", func(key, name string) reply { return c.do("HSET", key, name, "0") }},
		{"SSCAN", "SREM", func(key, name string) reply { return c.do("SADD", key, name) }},
		{"ZSCAN", "ZREM", func(key, name string) reply { return c.do("ZADD", key, "0", name) }},
	} {
		key, missed := kind.scan, make(map[string]bool)
		for i := range size {
			kind.add(key, "stays"+strconv.Itoa(i))
			kind.add(key, "goes"+strconv.Itoa(i))
			missed["stays"+strconv.Itoa(i)] = true
		}
		pages := 0
		for cursor := "0"; (pages == 0 || cursor != "0") && pages < size; pages++ {
			page := c.do(kind.scan, key, cursor, "MATCH", "stays*", "COUNT", "7")
			cursor = page.items[0].text
			for _, name := range page.items[1].items {
				delete(missed, name.text)
			}
			c.do(kind.remove, key, "goes"+strconv.Itoa(3*pages), "goes"+strconv.Itoa(3*pages+1))
			kind.add(key, "new"+strconv.Itoa(pages))
		}
		if len(missed) > 0 || pages < 10 || pages == size {
			t.Errorf("%s took %d pages and missed %v", kind.scan, pages, missed)
		}
	}
}
