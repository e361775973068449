package config

import (
	"errors"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// scalar is a single value that parse makes sense of. Its error continues a
// sentence that starts with the value. YAML's own types play no part, so the
// tenant 007 keeps its zeros and the plan "no" is not false.
func scalar[T any](into *T, what string, parse func(string) (T, error), types ...string) shape {
	return shape{
		read: func(p place) {
			if p.node.Kind != yaml.ScalarNode || isNull(p.node) || strings.TrimSpace(p.node.Value) == "" {
				p.fail("expected %s, found %s", what, p.describe())
				return
			}
			value, err := parse(strings.TrimSpace(p.node.Value))
			if err != nil {
				p.fail("%s %v", p.describe(), err)
				return
			}
			*into = value
		},
		schema: func() schema {
			if len(types) == 0 {
				return schema{"type": "string"}
			}
			return schema{"type": types}
		},
	}
}

func text(into *string) shape {
	return scalar(into, "text", func(s string) (string, error) { return s, nil }, "string", "number")
}

func count(into *int64) shape {
	return scalar(into, "a whole number", parseCount, "integer", "string")
}

func duration(into *time.Duration) shape {
	return scalar(into, "a duration such as 30s", ParseDuration, "string", "integer")
}

func size(into *int64) shape {
	return scalar(into, "a size such as 4MiB", ParseSize, "string", "integer")
}

// positive refuses a zero that would otherwise be taken for "use the default".
func positive[T ~int64 | ~float64](into *T, value func(*T) shape) shape {
	return value(into).then(func(p place) {
		if *into == 0 {
			p.fail("must be more than zero")
		}
	})
}

func boolean(into *bool) shape {
	return scalar(into, "true or false", func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, errors.New("is not true or false")
	}, "boolean")
}

// choice is one of a few words, in any case and with dashes for underscores.
func choice[T ~string](into *T, choices ...T) shape {
	words := make([]string, len(choices))
	for i, c := range choices {
		words[i] = string(c)
	}
	s := scalar(into, alternatives(words), func(s string) (T, error) {
		for _, word := range words {
			if fold(word) == fold(s) {
				return T(word), nil
			}
		}
		return "", errors.New("is not a choice" + suggest(s, words))
	})
	s.schema = func() schema { return schema{"enum": words} }
	return s
}

var token = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")

func headerName(into *string) shape {
	return scalar(into, "a header name", func(s string) (string, error) {
		if !token.MatchString(s) {
			return "", errors.New("is not a header name")
		}
		return http.CanonicalHeaderKey(s), nil
	})
}

var methods = []string{
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY",
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH",
}

// method is an HTTP method. A misspelt one would leave requests unprotected in
// silence, so only registered ones are taken.
func method(into *string) shape { return choice(into, methods...) }

func status(into *int) shape {
	return scalar(into, "an HTTP status", func(s string) (int, error) {
		n, err := parseCount(s)
		if err != nil || n < 200 || n > 599 {
			return 0, errors.New("is not an HTTP status from 200 to 599")
		}
		return int(n), nil
	}, "integer")
}

func network(into *netip.Prefix) shape {
	return scalar(into, "an address or a network", parseNetwork)
}

func parseNetwork(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, errors.New("is not an IP address or a network such as 10.0.0.0/8")
	}
	if addr := prefix.Addr(); addr.Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(addr.Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// instant is a point in time. A time of day needs its zone; a bare date starts in UTC.
func instant(into *time.Time) shape {
	return scalar(into, "a time such as 2030-01-31T09:00:00Z", func(s string) (time.Time, error) {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", time.DateOnly} {
			if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
				return t, nil
			}
		}
		return time.Time{}, errors.New("is not a date such as 2030-01-31, or a time with its zone such as 2030-01-31T09:00:00Z")
	})
}
