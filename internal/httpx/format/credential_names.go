package format

import (
	"slices"
	"strings"
)

// A headerRole is what a request header says about its sender.
type headerRole int

const (
	roleNone      headerRole = iota
	roleSecret               // a key or a token
	roleUser                 // a user or a certificate that something in front has verified
	roleSignature            // a proof that is new with each request
)

// IsSecret reports whether, by common convention, a header of this name holds
// a secret. A forwarded user is a credential but no secret.
func IsSecret(header string) bool {
	return strings.EqualFold(header, "Cookie") || roleByName(header) == roleSecret
}

// roleByName reads a name word by word. The last word with a meaning decides,
// so X-Auth-Signature is a signature and X-Hmac-Key a secret.
func roleByName(name string) headerRole {
	switch name { // the usual ones cost no allocation
	case "Accept", "Accept-Encoding", "Accept-Language", "Content-Length", "Content-Type", "Cookie", "User-Agent",
		"Traceparent", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Request-Id":
		return roleNone
	}
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	if strings.HasPrefix(name, "sec-") {
		return roleNone
	}
	role, previous := roleNone, ""
	for word := range strings.SplitSeq(name, "-") {
		if meaning, ok := roleOfWord(previous, word); ok {
			role = meaning
		}
		previous = word
	}
	if role != roleNone && containsAny(name, notCredentials) {
		return roleNone
	}
	return role
}

// notCredentials mark the keys and tokens that say nothing about the sender.
var notCredentials = []string{
	"idempoten", "csrf", "xsrf", "antiforgery", "requestverification", "captcha", "turnstile",
	"cache-key", "surrogate-key", "partition", "routing-key", "continuation", "page-token", "trace",
}

func roleOfWord(previous, word string) (role headerRole, ok bool) {
	switch word {
	case "auth", "authorization", "authorisation", "authentication", "oauth", "bearer", "jwt", "assertion", "oidc", "saml",
		"credential", "credentials", "password", "passwd", "passphrase", "session", "sessionid", "sid", "ticket":
		return roleSecret, true
	case "user", "userid", "username", "userinfo", "uid", "email", "principal", "identity", "subject", "consumer",
		"cert", "certificate", "clientcert", "clientid", "dn":
		return roleUser, true
	case "signature", "sig", "sign", "hmac", "dpop", "otp", "totp":
		return roleSignature, true
	case "agent", "nonce", "timestamp", "time", "date":
		return roleNone, true
	case "id":
		return roleUser, previous == "client" || previous == "key"
	}
	return roleSecret, strings.HasSuffix(word, "key") || strings.HasSuffix(word, "token") || strings.HasSuffix(word, "secret")
}

// namesNobody reports whether a cookie is known to be for analytics, consent,
// routing, forgery protection or a preference. Any other may be a session.
func namesNobody(cookie string) bool {
	cookie = strings.ToLower(cookie)
	return slices.Contains(anonymousCookies, cookie) ||
		slices.ContainsFunc(anonymousCookiePrefixes, func(prefix string) bool { return strings.HasPrefix(cookie, prefix) })
}

var anonymousCookies = []string{
	"_ga", "_gid", "_gat", "_fbp", "_fbc", "_clck", "_clsk", "_ttp", "_scid", "_dd_s", "_mkto_trk", "_pin_unauth", "_rdt_uuid",
	"__gads", "__gpi", "__hstc", "__hssc", "__hssrc", "hubspotutk", "ai_user", "ai_session", "s_cc", "s_sq", "s_vi", "s_fid",
	"__stripe_mid", "__stripe_sid", "__cf_bm", "__cflb", "_cfuvid", "cf_clearance", "_abck", "ak_bmsc", "bm_sv", "bm_sz", "datadome",
	"cookieconsent", "cookie_consent", "euconsent-v2", "gclb",
	"csrftoken", "csrf_token", "_csrf", "xsrf-token",
	"theme", "lang", "language", "locale", "next_locale", "timezone", "tz", ".aspnetcore.culture",
}

var anonymousCookiePrefixes = []string{
	"_ga_", "_gat_", "_gac_", "_gcl_", "_dc_gtm_", "__utm", "_hj", "_pk_", "_uet", "_ym_", "_sp_id.", "_sp_ses.", "_vwo_",
	"ajs_", "amplitude_", "amcv_", "amcvs_", "ph_phc_", "optimizely", "optanon",
	"awsalb", "arraffinity", ".aspnetcore.antiforgery.",
}

func containsAny(s string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
