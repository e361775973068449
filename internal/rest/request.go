package rest

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

// A clientRequest is a request to a service, as its middleware describes it.
type clientRequest struct {
	*http.Request
	body        []byte
	preset      http.Header // what outer middleware has set on the answer
	credentials format.Credentials
	latin1      bool // each character of a header's value stands for one byte
}

func readRequest(given *oapi.HTTPRequest) (*clientRequest, error) {
	c := &clientRequest{
		Request:     &http.Request{Method: given.Method},
		credentials: format.NewCredentials(given.CredentialHeaders),
		latin1:      given.HeaderEncoding == oapi.HTTPRequestHeaderEncodingLatin1,
	}
	var err error
	if c.RequestURI, err = c.bytesOf("request.target", given.Target); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(c.RequestURI, "/") {
		if c.URL, err = url.ParseRequestURI(c.RequestURI); err != nil {
			return nil, invalidField("request.target", "must be a path and query as the client sent them")
		}
	}
	if c.Header, err = c.headerOf("request.headers", given.Headers); err != nil {
		return nil, err
	}
	if c.preset, err = c.headerOf("request.preset_headers", given.PresetHeaders); err != nil {
		return nil, err
	}
	certificate, err := format.DecodeBytes("request.certificate", given.Certificate, "base64")
	if err != nil {
		return nil, err
	}
	c.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{Raw: certificate}}}
	c.body, err = format.DecodeBytes("request.body", given.Body, string(given.Encoding))
	return c, err
}

func (c *clientRequest) headerOf(field string, given oapi.Headers) (http.Header, error) {
	header := make(http.Header, len(given))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		for _, text := range given[name] {
			value, err := c.bytesOf(field+"."+name, text)
			if err != nil {
				return nil, err
			}
			header.Add(name, value)
		}
	}
	return header, nil
}

func (c *clientRequest) bytesOf(field, text string) (string, error) {
	if !c.latin1 {
		return text, nil
	}
	data := make([]byte, 0, len(text))
	for _, r := range text {
		if r > 0xff {
			return "", invalidField(field, "has a character that is not Latin-1")
		}
		data = append(data, byte(r))
	}
	return string(data), nil
}

// show writes headers in the encoding that the request came in.
func (c *clientRequest) show(h http.Header) oapi.Headers {
	if !c.latin1 {
		return oapi.Headers(h)
	}
	return mappedValues(h, func(values []string) []string {
		return mapped(values, func(value string) string {
			return string(mapped([]byte(value), func(b byte) rune { return rune(b) }))
		})
	})
}

// refuse returns a problem as the answer that the middleware would write.
func (c *clientRequest) refuse(p *problem.Problem) *oapi.Response {
	header := make(http.Header)
	return c.answer(p.Status, header, p.Render(header))
}

func (c *clientRequest) answer(status int, header http.Header, body []byte) *oapi.Response {
	shown := &oapi.Response{Status: status, Headers: c.show(header)}
	shown.Body, shown.Encoding = encodeBytes(body)
	return shown
}
