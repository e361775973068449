package backup

import (
	"fmt"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

func describe(image *embedded.Image) string {
	keys, onDisk, memory := image.Size()
	size := fmt.Sprintf("%d keys that take %.1f MiB of memory", keys, float64(memory)/(1<<20))
	if onDisk > 0 {
		size += fmt.Sprintf(" (%d are records on disk)", onDisk)
	}
	return size + ", as of " + date(image.Time(), "an unknown time")
}

func date(t time.Time, unknown string) string {
	if t.IsZero() {
		return unknown
	}
	return t.Format("2006-01-02T15:04:05.000Z07:00")
}

func describeLosses(image *embedded.Image) string {
	if len(image.Losses) == 0 && len(image.Unfitted.Keys) == 0 {
		return "Nothing was damaged.\n"
	}
	var b strings.Builder
	for _, loss := range image.Losses {
		fmt.Fprintf(&b, "\n%v.\n", &loss.DamageError)
		size := "an unknown amount"
		if loss.Size > 0 {
			size = fmt.Sprint(loss.Size, " bytes")
		}
		switch {
		case loss.Records > 0:
			fmt.Fprintf(&b, "Lost: %d completed idempotency records.\n", loss.Records)
		case loss.Offset == journal.Somewhere:
			b.WriteString("The records on disk were read without it. Some may be missing, and some that were deleted may be back.\n")
		case strings.HasSuffix(loss.Path, ".log"):
			fmt.Fprintf(&b, "Lost: %s, written between %s and %s.\n", size, date(loss.After, "the start"), date(loss.Before, "the end"))
		default:
			fmt.Fprintf(&b, "Lost: %s of a snapshot, whose keys may be of any age.\n", size)
		}
		listKeys(&b, "These keys can still be made out in it, and there may be others:", loss.Keys)
	}
	listKeys(&b, "\nLater changes to these keys were left out, because they need what was lost:", image.Unfitted)
	fmt.Fprintf(&b, "\nDropped %d cache entries, because an invalidation may be lost.\n", image.Dropped)
	b.WriteString("A request whose record is lost runs again if it is retried. A lost deletion brings\n" +
		"its key back, so check that revoked access keys are still gone.\n")
	return b.String()
}

func listKeys(b *strings.Builder, heading string, list embedded.KeyList) {
	if len(list.Keys) > 0 {
		fmt.Fprintln(b, heading)
	}
	for _, key := range list.Keys {
		fmt.Fprintf(b, "  namespace %q, database %d: %.300q\n", key.Namespace, key.DB, key.Name)
	}
	if list.More {
		b.WriteString("  and more\n")
	}
}
