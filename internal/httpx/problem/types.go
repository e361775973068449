package problem

import (
	"net/http"
	"strings"
)

// A Type is the URI that identifies a kind of problem. Clients match on it.
type Type string

const prefix = "urn:penstock:problem:"

// Ours reports whether Penstock, and not a service, has defined the type.
func (t Type) Ours() bool { return strings.HasPrefix(string(t), prefix) }

// Problems with any request.
const (
	Malformed          Type = prefix + "malformed-request"
	Unauthorized       Type = prefix + "unauthorized"
	Forbidden          Type = prefix + "forbidden"
	NotFound           Type = prefix + "not-found"
	MethodNotAllowed   Type = prefix + "method-not-allowed"
	PreconditionFailed Type = prefix + "precondition-failed"
	TooLarge           Type = prefix + "request-too-large"
	UnsupportedMedia   Type = prefix + "unsupported-media-type"
	Invalid            Type = prefix + "invalid-request"
	Internal           Type = prefix + "internal-error"
)

// Problems that a store reports.
const (
	Unavailable     Type = prefix + "store-unavailable"
	Full            Type = prefix + "store-full"
	Misconfigured   Type = prefix + "misconfigured"
	UnknownPolicy   Type = prefix + "unknown-policy"
	WrongType       Type = prefix + "wrong-type"
	NotOwner        Type = prefix + "not-owner"
	NothingToSettle Type = prefix + "nothing-to-settle"
	CatalogConflict Type = prefix + "catalog-conflict"
)

// Problems of idempotency.
const (
	KeyMissing         Type = prefix + "idempotency-key-missing"
	KeyInvalid         Type = prefix + "idempotency-key-invalid"
	KeyReused          Type = prefix + "idempotency-key-reused"
	InProgress         Type = prefix + "idempotency-in-progress"
	OutcomeUnknown     Type = prefix + "idempotency-outcome-unknown"
	OtherCredentials   Type = prefix + "idempotency-other-credentials"
	ResponseTooLarge   Type = prefix + "idempotency-response-too-large"
	NotSaved           Type = prefix + "idempotency-response-not-saved"
	ResponseUnreadable Type = prefix + "idempotency-response-unreadable"
)

// Problems of limits.
const (
	LimitExceeded Type = prefix + "limit-exceeded"
	Blocked       Type = prefix + "tenant-blocked"
	NotInPlan     Type = prefix + "not-in-plan"
	OutOfCredit   Type = prefix + "out-of-credit"
	Overloaded    Type = prefix + "overloaded"
)

// Problems with the JWT of a request on a route.
const (
	TokenMissing         Type = prefix + "token-missing"
	TokenInvalid         Type = prefix + "token-invalid"
	TokenRevoked         Type = prefix + "token-revoked"
	TokenKeysUnavailable Type = prefix + "token-keys-unavailable"
)

// Problems with a customer's API key.
const (
	APIKeyMissing Type = prefix + "api-key-missing"
	APIKeyInvalid Type = prefix + "api-key-invalid"
	APIKeyScope   Type = prefix + "api-key-lacks-scope"
	APIKeyExists  Type = prefix + "api-key-exists"
)

// ResourceBusy is the problem of a request that did not get its lock in time.
const ResourceBusy Type = prefix + "resource-busy"

// Problems of the cache and the proxy.
const (
	CacheBusy           Type = prefix + "cache-busy"
	UpstreamUnreachable Type = prefix + "upstream-unreachable"
	UpstreamLost        Type = prefix + "upstream-lost"
	UpstreamTimeout     Type = prefix + "upstream-timeout"
)

var descriptions = map[Type]struct {
	status int
	title  string
}{
	Malformed:          {http.StatusBadRequest, "The request is malformed"},
	Unauthorized:       {http.StatusUnauthorized, "A valid access key is required"},
	Forbidden:          {http.StatusForbidden, "The request is not permitted"},
	NotFound:           {http.StatusNotFound, "Not found"},
	MethodNotAllowed:   {http.StatusMethodNotAllowed, "The method is not allowed"},
	PreconditionFailed: {http.StatusPreconditionFailed, "The resource has changed"},
	TooLarge:           {http.StatusRequestEntityTooLarge, "The request is too large"},
	UnsupportedMedia:   {http.StatusUnsupportedMediaType, "The media type is not supported"},
	Invalid:            {http.StatusUnprocessableEntity, "The request is invalid"},
	Internal:           {http.StatusInternalServerError, "Internal error"},

	Unavailable:     {http.StatusServiceUnavailable, "The store is unavailable"},
	Full:            {http.StatusServiceUnavailable, "The store is full"},
	Misconfigured:   {http.StatusInternalServerError, "The service is misconfigured"},
	UnknownPolicy:   {http.StatusNotFound, "No such policy"},
	WrongType:       {http.StatusConflict, "The key holds another kind of value"},
	NotOwner:        {http.StatusConflict, "The token does not hold the key"},
	NothingToSettle: {http.StatusConflict, "The outcome is not unknown"},
	CatalogConflict: {http.StatusConflict, "The catalog cannot take the change"},

	KeyMissing:         {http.StatusBadRequest, "An idempotency key is required"},
	KeyInvalid:         {http.StatusBadRequest, "The idempotency key is invalid"},
	KeyReused:          {http.StatusUnprocessableEntity, "The idempotency key was used for another request"},
	InProgress:         {http.StatusConflict, "The request is still running"},
	OutcomeUnknown:     {http.StatusConflict, "The outcome of the request is unknown"},
	OtherCredentials:   {http.StatusConflict, "The idempotency key was used with other credentials"},
	ResponseTooLarge:   {http.StatusGone, "The request has run, but its answer was too large to store"},
	NotSaved:           {http.StatusServiceUnavailable, "The request has run, but its answer is not saved yet"},
	ResponseUnreadable: {http.StatusInternalServerError, "The request has run, but its stored answer cannot be read"},

	LimitExceeded: {http.StatusTooManyRequests, "A limit is exceeded"},
	Blocked:       {http.StatusForbidden, "The tenant is blocked"},
	NotInPlan:     {http.StatusForbidden, "The plan does not include this"},
	OutOfCredit:   {http.StatusPaymentRequired, "The balance is too low"},
	Overloaded:    {http.StatusServiceUnavailable, "The service is overloaded"},

	TokenMissing:         {http.StatusUnauthorized, "A bearer token is required"},
	TokenInvalid:         {http.StatusUnauthorized, "The bearer token was refused"},
	TokenRevoked:         {http.StatusUnauthorized, "The bearer token is revoked or has expired"},
	TokenKeysUnavailable: {http.StatusServiceUnavailable, "The keys that verify tokens are unavailable"},

	APIKeyMissing: {http.StatusUnauthorized, "An API key is required"},
	APIKeyInvalid: {http.StatusUnauthorized, "The API key was refused"},
	APIKeyScope:   {http.StatusForbidden, "The API key lacks a scope"},
	APIKeyExists:  {http.StatusConflict, "An API key has this secret already"},

	ResourceBusy: {http.StatusConflict, "Another request is working on the resource"},

	CacheBusy:           {http.StatusServiceUnavailable, "The response is still being built"},
	UpstreamUnreachable: {http.StatusBadGateway, "The upstream could not be reached"},
	UpstreamLost:        {http.StatusBadGateway, "The upstream did not answer"},
	UpstreamTimeout:     {http.StatusGatewayTimeout, "The upstream did not answer in time"},
}

func (t Type) describe() (status int, title string) {
	d, ok := descriptions[t]
	if !ok {
		d = descriptions[Internal]
	}
	return d.status, d.title
}
