package jwtauth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
)

// minSecret is the shortest HMAC secret that RFC 7518 allows.
const minSecret = 32

// Keys are the keys that may have signed a token.
type Keys []jose.JSONWebKey

// Secret returns the key of tokens that are signed with HMAC.
func Secret(secret string) (Keys, error) {
	if len(secret) < minSecret {
		return nil, fmt.Errorf("the secret has %d bytes; HMAC needs at least %d", len(secret), minSecret)
	}
	return Keys{{Key: []byte(secret)}}, nil
}

// ParsePEM reads public keys and certificates.
func ParsePEM(data []byte) (Keys, error) {
	var keys Keys
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		key, err := publicKey(block)
		if err != nil {
			return nil, err
		}
		if !canVerify(key) {
			return nil, errors.New("the key is not an RSA, ECDSA or Ed25519 key")
		}
		keys = append(keys, jose.JSONWebKey{Key: key})
	}
	if len(keys) == 0 {
		return nil, errors.New("found no PEM public key or certificate")
	}
	return keys, nil
}

func publicKey(block *pem.Block) (any, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("found a PEM block of type %q; give the public key or a certificate", block.Type)
}

// ParseJWKS reads the public signing keys of a JSON Web Key Set. As RFC 7517
// asks, it passes over keys that it cannot use. Symmetric keys are among those,
// because a key set is public.
func ParseJWKS(data []byte) (Keys, error) {
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(data, &set); err != nil {
		return nil, fmt.Errorf("not a JSON Web Key Set: %w", err)
	}
	var keys Keys
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) != nil || key.Use == "enc" {
			continue
		}
		if key = key.Public(); canVerify(key.Key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New(`found no RSA, ECDSA or Ed25519 signing key under "keys"`)
	}
	return keys, nil
}

func canVerify(key any) bool {
	switch key.(type) {
	case *rsa.PublicKey, *ecdsa.PublicKey, ed25519.PublicKey:
		return true
	}
	return false
}

// named returns the keys that a token with this header may be checked against.
// That a key's type suits the algorithm is checked with the signature.
func (keys Keys) named(header jose.Header) Keys {
	var found Keys
	for _, key := range keys {
		sameID := key.KeyID == "" || header.KeyID == "" || key.KeyID == header.KeyID
		if sameID && (key.Algorithm == "" || plainName(key.Algorithm) == plainName(header.Algorithm)) {
			found = append(found, key)
		}
	}
	return found
}
