using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>What the limits ask of idempotency before they refuse a request, which may be the retry of one that has run.</summary>
internal interface IRetryAnswers
{
    /// <summary>Answers a retry from its record, without running a handler, or else keeps the record until the client may return.</summary>
    /// <param name="context">The request.</param>
    /// <param name="retryAfter">What the limit would tell the client to wait.</param>
    /// <param name="storeIsDown">Whether the refusal was decided without the store, which is then not asked.</param>
    /// <returns>Null if the request has been answered. Otherwise the wait that the refusal should name.</returns>
    Task<TimeSpan?> TryAnswerAsync(HttpContext context, TimeSpan retryAfter, bool storeIsDown);
}
