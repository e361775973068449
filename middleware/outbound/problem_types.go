package outbound

import "github.com/penstock-gateway/penstock/internal/httpx/problem"

// A ProblemType is the URI that identifies a kind of [Problem], and a target for [errors.Is].
type ProblemType string

func (t ProblemType) Error() string { return string(t) }

// The problems that a service with Penstock gives its callers.
const (
	KeyMissing           = ProblemType(problem.KeyMissing)
	KeyInvalid           = ProblemType(problem.KeyInvalid)
	KeyReused            = ProblemType(problem.KeyReused)
	InProgress           = ProblemType(problem.InProgress)
	OutcomeUnknown       = ProblemType(problem.OutcomeUnknown)
	OtherCredentials     = ProblemType(problem.OtherCredentials)
	ResponseTooLarge     = ProblemType(problem.ResponseTooLarge)
	NotSaved             = ProblemType(problem.NotSaved)
	ResponseUnreadable   = ProblemType(problem.ResponseUnreadable)
	LimitExceeded        = ProblemType(problem.LimitExceeded)
	Blocked              = ProblemType(problem.Blocked)
	NotInPlan            = ProblemType(problem.NotInPlan)
	OutOfCredit          = ProblemType(problem.OutOfCredit)
	Overloaded           = ProblemType(problem.Overloaded)
	TokenMissing         = ProblemType(problem.TokenMissing)
	TokenInvalid         = ProblemType(problem.TokenInvalid)
	TokenRevoked         = ProblemType(problem.TokenRevoked)
	TokenKeysUnavailable = ProblemType(problem.TokenKeysUnavailable)
	APIKeyMissing        = ProblemType(problem.APIKeyMissing)
	APIKeyInvalid        = ProblemType(problem.APIKeyInvalid)
	APIKeyScope          = ProblemType(problem.APIKeyScope)
	Malformed            = ProblemType(problem.Malformed)
	TooLarge             = ProblemType(problem.TooLarge)
	ResourceBusy         = ProblemType(problem.ResourceBusy)
	CacheBusy            = ProblemType(problem.CacheBusy)
	StoreUnavailable     = ProblemType(problem.Unavailable)
	StoreFull            = ProblemType(problem.Full)
	Misconfigured        = ProblemType(problem.Misconfigured)
	Internal             = ProblemType(problem.Internal)
	UpstreamUnreachable  = ProblemType(problem.UpstreamUnreachable)
	UpstreamLost         = ProblemType(problem.UpstreamLost)
	UpstreamTimeout      = ProblemType(problem.UpstreamTimeout)
)
