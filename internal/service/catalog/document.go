package catalog

import (
	"cmp"
	"encoding/hex"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/document"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// The types of this file are the stored form of the entries that only a server has.

var (
	encodePolicy, decodePolicy = document.Policies.Encode, document.Policies.Decode
	encodeTenant, decodeTenant = document.Tenants.Encode, document.Tenants.Decode
	errNewer                   = document.ErrNewer
)

type keyDoc struct {
	document.Header
	Role      access.Role `json:"role"`
	Namespace string      `json:"namespace"`
	Scripts   bool        `json:"scripts,omitempty"`
	Digest    string      `json:"sha256"`
}

type switchDoc struct {
	document.Header
	Until int64 `json:"until_ms"`
}

func encodeKey(k Key, sum digest) string {
	return document.Encode(keyDoc{
		Header: document.NewHeader(k.Name), Role: k.Role, Namespace: cmp.Or(k.Namespace, backend.DefaultNamespace),
		Scripts: k.Scripts, Digest: hex.EncodeToString(sum[:]),
	})
}

func decodeKey(text string) (Key, digest, error) {
	doc, err := document.Decode[keyDoc](text)
	if err != nil {
		return Key{}, digest{}, err
	}
	sum, err := hex.DecodeString(doc.Digest)
	if err != nil || len(sum) != len(digest{}) {
		return Key{}, digest{}, errors.New("the digest of its secret is malformed")
	}
	return Key{Name: doc.Name, Role: doc.Role, Namespace: doc.Namespace, Scripts: doc.Scripts}, digest(sum), nil
}

func encodeSwitch(until time.Time) string {
	return document.Encode(switchDoc{Header: document.NewHeader(""), Until: until.UnixMilli()})
}

func decodeSwitch(text string) (until int64, err error) {
	doc, err := document.Decode[switchDoc](text)
	return doc.Until, err
}
