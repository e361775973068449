package rest

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

// maxShownUnzipped bounds what is shown of a gzip body, which may unpack to gigabytes.
const maxShownUnzipped = 64 << 10

func showStored(data []byte) *oapi.Stored {
	claim := showClaim(core.Claim{State: core.Completed, Result: data})
	return &oapi.Stored{
		Response: claim.Response, ResponseTooLarge: claim.ResponseTooLarge, Value: claim.Result, Encoding: claim.Encoding,
		Unzipped: showUnzipped(data),
	}
}

// showUnzipped returns nil unless data is a response with a gzip body that starts as text.
func showUnzipped(data []byte) *oapi.Unzipped {
	response, err := format.ParseResponse(data)
	if err != nil || !strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		return nil
	}
	zipped, err := gzip.NewReader(bytes.NewReader(response.Body))
	if err != nil {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(zipped, maxShownUnzipped+1))
	truncated := err != nil || len(body) > maxShownUnzipped
	body = body[:min(len(body), maxShownUnzipped)]
	for cut := 1; truncated && cut < utf8.UTFMax && !utf8.Valid(body); cut++ {
		body = body[:len(body)-1] // the end may have split a character
	}
	if !utf8.Valid(body) {
		return nil
	}
	return &oapi.Unzipped{Body: string(body), Truncated: truncated}
}
