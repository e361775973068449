package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const (
	urlencoded = "application/x-www-form-urlencoded"
	multi      = "multipart/form-data; boundary=b"
)

func part(header, value string) string { return "--b\r\n" + header + "\r\n\r\n" + value + "\r\n" }

func named(name string) string { return "Content-Disposition: form-data; name=" + name }

func TestAFormScannerFindsWhatFrameworksDo(t *testing.T) {
	pad := strings.Repeat(" ", 1000)
	forms := []string{"_method=delete", "a=%&%5fmetho%64=%44ELETE&b", "a;" + pad + "+.method=DELETE", "[_method]=DELETE", "_method%00x=DELETE"}
	for contentType, c := range map[string]struct{ found, not []string }{
		urlencoded:            {forms, []string{"payment_method=delete", "a[_method]=delete", "a=_method=delete", "a=%26_method%3Ddelete", "_method=put&delete"}},
		"":                    {found: forms},
		"multipart/form-data": {found: forms},
		"text/plain":          {not: forms},
		"application/vnd.api+json": {
			[]string{`{"_method":"DELETE"}`, `{"a":["\"{\\",{}],"\u005fmethod"` + pad + `: "\u0064elete"}`},
			[]string{`{"a":{"_method":"DELETE"}}`, `{"a":"_method","b":"DELETE"}`, `{"_method":1,"delete":1}`, `{"a":"&_method=DELETE"}`},
		},
		urlencoded + "; a=/json": {found: []string{`{"_method":"DELETE"}`, forms[0]}},
		multi: {
			[]string{
				part(named(`"a"`), "1") + part(named(`"_method"`), "delete"),
				part(named(`"_\method"`)+"\r\nA: 1\n\n2"+pad, "DELETE"),
				part("content-id: _method", "DELETE"),
				part(named("a"), strings.Repeat("x", 100)) + part("Content-Disposition"+pad+": form-data; name=_method", "DELETE"),
				part("Content-Disposition: form-data; name*=UTF-8''%5Fmethod", "DELETE"),
				"--b\n" + named("'.me\nthod'") + "\n\nDELETE\n",
			},
			[]string{
				part(named(`"_method"`), "put") + part(named(`"action"`), "delete"),
				part(named(`"payment_method"`), "delete"),
				part(named("a")+"; filename*=utf-8''a.sql", "DELETE FROM a"),
				part(named("page"), "<input name=\"_method\">\r\n\r\nDelete /a?b&_method=DELETE"),
				part(named("mail"), named(`"=?UTF-8?B?YQ==?="`)+"\n\nDelete this"),
			},
		},
	} {
		for want, bodies := range map[string][]string{"DELETE": c.found, "": c.not} {
			for _, body := range bodies {
				for size := 1; size <= len(body); size += 1 + size/50 {
					s, got := newFormScanner(http.Header{"Content-Type": {contentType}}, []string{"DELETE"}), ""
					for chunk := range slices.Chunk([]byte(body), size) {
						got = cmp.Or(got, s.scan(chunk))
					}
					if got != want {
						t.Errorf("%s %.200q in chunks of %d names %q, want %q", contentType, body, size, got, want)
						break
					}
				}
			}
		}
	}
}
