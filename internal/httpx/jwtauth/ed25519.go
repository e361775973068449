package jwtauth

import (
	"crypto/ed25519"

	"github.com/go-jose/go-jose/v4"
)

// algEd25519 is RFC 9864's name for EdDSA on that curve. go-jose does not know it.
const algEd25519 = "Ed25519"

// plainName gives an algorithm with two names one.
func plainName(algorithm string) string {
	if algorithm == algEd25519 {
		return string(jose.EdDSA)
	}
	return algorithm
}

// verifierOf returns what go-jose is to check a signature with.
func verifierOf(key jose.JSONWebKey) any {
	if public, ok := key.Key.(ed25519.PublicKey); ok {
		return edVerifier(public)
	}
	return key.Key
}

// An edVerifier is a [jose.OpaqueVerifier] that takes either name.
type edVerifier ed25519.PublicKey

func (key edVerifier) VerifyPayload(payload, signature []byte, algorithm jose.SignatureAlgorithm) error {
	if plainName(string(algorithm)) != string(jose.EdDSA) || !ed25519.Verify(ed25519.PublicKey(key), payload, signature) {
		return jose.ErrCryptoFailure
	}
	return nil
}
