package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/jwtauth"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
)

// An AccessKey is a key of the server, with its secret looked up.
type AccessKey = catalog.Key

func accessKeyShape(key *AccessKey) shape {
	key.Role = access.App
	return object(
		required("name", text(&key.Name), "Names the key in logs, and is its user name on RESP."),
		optional("secret_env", secretEnv(&key.Secret), "The environment variable that holds the secret."),
		optional("secret_file", secretFile(&key.Secret), "The file that holds the secret."),
		optional("role", choice(&key.Role, access.App, access.Read, access.Gateway, access.Admin), "What the key may do. The default is app."),
		optional("namespace", text(&key.Namespace), "The private set of keys and counters that it works in."),
		optional("scripts", boolean(&key.Scripts), "Let it run Lua."),
	).then(exactlyOne("secret_env", "secret_file")).then(func(p place) {
		checked := *key
		checked.Secret = cmp.Or(key.Secret, "missing on this machine")
		p.report(catalog.Static{Keys: []catalog.Key{checked}}.Validate())
	})
}

func jwtShape(o *jwtauth.Options) shape {
	o.Leeway = jwtauth.DefaultLeeway
	var secret string
	requireExp := true
	useSecret := func(p place) {
		if secret != "" {
			keys, err := jwtauth.Secret(secret)
			o.Keys = keys
			p.report(err)
		}
	}
	keyFile := func(parse func([]byte) (jwtauth.Keys, error)) shape {
		return file(func(data []byte) (err error) {
			o.Keys, err = parse(data)
			return err
		})
	}
	return object(
		optional("jwks_url", webURL(&o.URL), "The URL of the issuer's JSON Web Key Set."),
		optional("jwks_file", keyFile(jwtauth.ParseJWKS), "A file that holds a JSON Web Key Set."),
		optional("key_file", keyFile(jwtauth.ParsePEM), "A file that holds public keys or certificates in PEM."),
		optional("secret_env", secretEnv(&secret).then(useSecret), "The environment variable that holds an HMAC secret."),
		optional("secret_file", secretFile(&secret).then(useSecret), "The file that holds an HMAC secret."),
		optional("issuer", text(&o.Issuer), "The iss that tokens must have."),
		optional("audience", several(&o.Audience, text), "Tokens must name one of these in aud. Without it, a token that has aud is refused."),
		optional("require_exp", boolean(&requireExp), "Refuse a token that never expires. The default is true."),
		optional("leeway", duration(&o.Leeway), "The allowance for clocks that differ. The default is 30s."),
		optional("header", headerName(&o.Header), "The header that carries the token. The default is Authorization."),
	).then(exactlyOne("jwks_url", "jwks_file", "key_file", "secret_env", "secret_file")).then(func(p place) {
		o.ExpOptional = !requireExp
		if o.URL != nil && len(o.Audience) == 0 {
			p.warn("has no audience, so every token that has aud is refused")
		}
		if o.URL != nil && o.URL.Scheme == "http" && !isLoopback(o.URL.Hostname()) {
			p.at("jwks_url").warn("is not https, so anyone on the way can supply the keys")
		}
	})
}

// webURL does not repeat a wrong URL, which may hold a password or token.
func webURL(into **url.URL) shape {
	var written string
	return scalar(&written, "a URL", func(s string) (string, error) { return s, nil }).then(func(p place) {
		u, err := url.Parse(written)
		if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
			p.fail("is not an http or https URL")
			return
		}
		*into = u
	})
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// secretLike fits generated secrets, in hex or base64 or with a prefix such as
// psk_: they have a long run that no underscore or dot divides into words.
var secretLike = regexp.MustCompile(`[A-Za-z0-9+]{20}`)

// unlessSecret keeps a secret out of the log that was pasted in place of the name
// of its variable or file.
func unlessSecret(name string) string {
	if secretLike.MatchString(name) {
		return "named here (not shown, as it looks like the secret itself)"
	}
	return name
}

func secretEnv(secret *string) shape {
	var name string
	return text(&name).then(func(p place) {
		// The value is not shown, in case it is the secret itself.
		if !variableName.MatchString(name) {
			p.fail("must be the name of an environment variable, such as SHOP_KEY, without $ or braces")
		} else if *secret = strings.TrimSpace(os.Getenv(name)); *secret == "" {
			p.lacks("the environment variable " + unlessSecret(name) + " is not set")
		}
	})
}

func secretFile(secret *string) shape {
	return file(func(data []byte) error {
		if *secret = strings.TrimSpace(string(data)); *secret == "" {
			return errors.New("the file is empty")
		}
		return nil
	})
}

// file is the name of a text file, relative to the config file, that is handed to use.
func file(use func(data []byte) error) shape {
	var path string
	return text(&path).then(func(p place) {
		data, err := p.readFile(p.resolve(path))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			if name := filepath.Base(path); secretLike.MatchString(name) {
				err = fmt.Errorf("the file %s cannot be opened: %w", unlessSecret(name), errors.Unwrap(err))
			}
			p.lacks(err.Error())
			return
		}
		if err == nil {
			data, err = decodeText(data)
		}
		if err == nil {
			err = use(data)
		}
		p.report(err)
	})
}

// resolve takes a relative path as starting beside the config file.
func (r *reading) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(r.file), path)
}

// lacks reports a secret that is missing here, and may not be where the file is used.
func (p place) lacks(message string) {
	if p.secretsOptional {
		p.warn("%s", message)
	} else {
		p.fail("%s", message)
	}
}
