namespace Penstock.Http;

/// <summary>The problems that a service with Penstock gives its callers, for <see cref="ProblemException.Type"/>.</summary>
public static class ProblemTypes
{
    internal const string Prefix = "urn:penstock:problem:";

    /// <summary>The request needs an idempotency key.</summary>
    public const string KeyMissing = Prefix + "idempotency-key-missing";

    /// <summary>The idempotency key is malformed or too long.</summary>
    public const string KeyInvalid = Prefix + "idempotency-key-invalid";

    /// <summary>The key was used for another request.</summary>
    public const string KeyReused = Prefix + "idempotency-key-reused";

    /// <summary>A request with the key is still running.</summary>
    public const string InProgress = Prefix + "idempotency-in-progress";

    /// <summary>The request may have run. Do not send it under a new key.</summary>
    public const string OutcomeUnknown = Prefix + "idempotency-outcome-unknown";

    /// <summary>The key was used with other credentials.</summary>
    public const string OtherCredentials = Prefix + "idempotency-other-credentials";

    /// <summary>The request has run, but its answer was too large to store.</summary>
    public const string ResponseTooLarge = Prefix + "idempotency-response-too-large";

    /// <summary>The request has run, but its answer is not saved yet.</summary>
    public const string NotSaved = Prefix + "idempotency-response-not-saved";

    /// <summary>The request has run, but its stored answer cannot be read.</summary>
    public const string ResponseUnreadable = Prefix + "idempotency-response-unreadable";

    /// <summary>A limit is exceeded.</summary>
    public const string LimitExceeded = Prefix + "limit-exceeded";

    /// <summary>The tenant is blocked.</summary>
    public const string Blocked = Prefix + "tenant-blocked";

    /// <summary>The plan does not include this.</summary>
    public const string NotInPlan = Prefix + "not-in-plan";

    /// <summary>The balance is too low.</summary>
    public const string OutOfCredit = Prefix + "out-of-credit";

    /// <summary>The service is overloaded.</summary>
    public const string Overloaded = Prefix + "overloaded";

    /// <summary>A bearer token is required.</summary>
    public const string TokenMissing = Prefix + "token-missing";

    /// <summary>The bearer token was refused.</summary>
    public const string TokenInvalid = Prefix + "token-invalid";

    /// <summary>The bearer token is revoked or has expired.</summary>
    public const string TokenRevoked = Prefix + "token-revoked";

    /// <summary>The keys that verify tokens are unavailable.</summary>
    public const string TokenKeysUnavailable = Prefix + "token-keys-unavailable";

    /// <summary>An API key is required.</summary>
    public const string ApiKeyMissing = Prefix + "api-key-missing";

    /// <summary>The API key was refused.</summary>
    public const string ApiKeyInvalid = Prefix + "api-key-invalid";

    /// <summary>The API key lacks a scope.</summary>
    public const string ApiKeyScope = Prefix + "api-key-lacks-scope";

    /// <summary>The request is malformed.</summary>
    public const string Malformed = Prefix + "malformed-request";

    /// <summary>The request is too large.</summary>
    public const string TooLarge = Prefix + "request-too-large";

    /// <summary>Another request is working on the resource.</summary>
    public const string ResourceBusy = Prefix + "resource-busy";

    /// <summary>The response is still being built.</summary>
    public const string CacheBusy = Prefix + "cache-busy";

    /// <summary>The store is unavailable.</summary>
    public const string StoreUnavailable = Prefix + "store-unavailable";

    /// <summary>The store is full.</summary>
    public const string StoreFull = Prefix + "store-full";

    /// <summary>The service is misconfigured.</summary>
    public const string Misconfigured = Prefix + "misconfigured";

    /// <summary>The store failed.</summary>
    public const string Internal = Prefix + "internal-error";

    /// <summary>The proxy could not reach the service.</summary>
    public const string UpstreamUnreachable = Prefix + "upstream-unreachable";

    /// <summary>The service did not answer the proxy.</summary>
    public const string UpstreamLost = Prefix + "upstream-lost";

    /// <summary>The service did not answer the proxy in time.</summary>
    public const string UpstreamTimeout = Prefix + "upstream-timeout";
}
