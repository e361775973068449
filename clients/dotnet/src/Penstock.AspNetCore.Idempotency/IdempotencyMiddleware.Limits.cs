using System.Globalization;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;

namespace Penstock;

// A client that a limit tells to wait must find its record when it returns, or its request would run a second time.
internal sealed partial class IdempotencyMiddleware : IRetryAnswers
{
    // Bounds a body that is searched for a key although a limit has refused its request.
    private const int MaxRefusedBody = 1 << 20;

    // The longest that a client with a key is told to wait while the store cannot be asked to keep its record.
    private static readonly TimeSpan UnsureWait = TimeSpan.FromMinutes(1);

    public async Task<TimeSpan?> TryAnswerAsync(HttpContext context, TimeSpan retryAfter, bool storeIsDown)
    {
        if (context.GetEndpoint() is not { } endpoint
            || PlanFor(endpoint) is not { } options
            || !options.ActsOn(context.Request.Method)
            || context.Features.Get<IIdempotencyFeature>() is not null // the limit stands inside, and the record is this request's own
            || (options.KeyIsInBody && context.Request.ContentLength is null or > MaxRefusedBody)
            || (await KeyedRequest.ReadKeyAsync(context, options)).Key is not { } key)
        {
            return retryAfter;
        }
        var request = new KeyedRequest(context, options, key, client, requester);
        var fromTable = options.Database is null ? false : await AnswerRefusedFromTableAsync(context, options, request, Past(retryAfter));
        try
        {
            if (fromTable == true || (!storeIsDown && await AnswerRefusedAsync(context, options, request, retryAfter)))
            {
                return null;
            }
            if (!storeIsDown && fromTable is not null)
            {
                return retryAfter;
            }
        }
        catch (PenstockException e)
        {
            reporter.Report(Kind, "error", e);
        }
        return retryAfter < UnsureWait ? retryAfter : UnsureWait;
    }

    // The margin of an hour to a day is for a client that comes back late.
    private static TimeSpan Past(TimeSpan wait) =>
        TimeSpan.FromHours(Math.Min(wait.TotalHours + Math.Clamp(wait.TotalHours, 1, 24), IdempotencyOptions.MaxRetention.TotalHours));

    private static IdempotencyRequest TermsOf(HttpContext context, IdempotencyOptions options, KeyedRequest request) =>
        request.Terms() with { Retention = RetentionUnder(context.Features.Get<PendingLimitHeaders>(), options.Retention) };

    // The record of a request that has spent a limit stays until that recovers, in case the limit cannot find it.
    private static TimeSpan RetentionUnder(PendingLimitHeaders? limits, TimeSpan retention) => SpentLimit().Matches(limits?.Joined("RateLimit") ?? "")
        .Select(spent => TimeSpan.FromSeconds(long.Parse(spent.Groups[1].Value, CultureInfo.InvariantCulture)))
        .Where(wait => wait > retention / 2)
        .Select(Past)
        .Append(retention)
        .Max();

    [GeneratedRegex(";r=0(?:;[^,]*)?;t=([0-9]{1,10})")]
    private static partial Regex SpentLimit();

    // The body is read only if there is a record. Without a fingerprint nothing is answered, or a webhook's answer would go
    // to a request whose signature nobody has checked.
    private async Task<bool> AnswerRefusedAsync(HttpContext context, IdempotencyOptions options, KeyedRequest request, TimeSpan retryAfter)
    {
        if ((await request.AskAsync(new IdempotencyRequest { Peek = true, Keep = Past(retryAfter) })).State == ClaimState.Unclaimed
            || options.NoFingerprint
            || await RequestBody.BufferAsync(context, options) is not null)
        {
            return false;
        }
        var claim = await request.BeginAsync(request.Terms() with { Peek = true, Wait = TimeSpan.Zero });

        // With a table, a claim that has lapsed in the store is no unknown outcome.
        if (claim.State is not (ClaimState.Completed or ClaimState.Pending) && (claim.State != ClaimState.Unknown || options.Database is not null))
        {
            return false;
        }
        await AnswerAsync(context, claim);
        return true;
    }
}
