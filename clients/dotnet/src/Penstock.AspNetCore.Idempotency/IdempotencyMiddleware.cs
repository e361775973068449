using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Claims a request's key, and then runs the handler, replays its answer or refuses.</summary>
internal sealed class IdempotencyMiddleware(PenstockClient client, IOptions<IdempotencyOptions> defaults, Requester requester, Reporter reporter)
    : EndpointMiddleware<IdempotencyOptions>
{
    public const string Kind = "idempotency";

    public static readonly Problem OutcomeUnknown = Problem.OutcomeUnknown.Saying(
        "An attempt with this key ended without an answer and may have taken effect. Do not send the request under a new key.");

    private static readonly Problem InProgress = Problem.InProgress.Soon().Saying(
        "A request with this key is still running. Retry with the same key to get its answer.");

    private static readonly Problem KeyReused = Problem.KeyReused.Saying(
        "The method, path, query or body differs from the first request with this key.");

    private static readonly Problem OtherCredentials = Problem.OtherCredentials.Saying(
        "This key was first used with other credentials. If that was you, the request may have run: do not send it under a new key.");

    protected override IdempotencyOptions? Plan(EndpointMetadataCollection metadata) =>
        metadata.GetMetadata<DisableIdempotencyAttribute>() is null ? metadata.Configure(defaults.Value.Copy(), static o => o.Validate()) : null;

    protected override Task InvokeAsync(HttpContext context, RequestDelegate next, IdempotencyOptions plan) =>
        plan.ActsOn(context.Request.Method) ? HandleAsync(context, next, plan) : next(context);

    private async Task HandleAsync(HttpContext context, RequestDelegate next, IdempotencyOptions options)
    {
        if (context.Features.Get<ErrorPageHold>() is { } hold)
        {
            await hold.CancelAsync(); // outer middleware may be running the request again after an exception
        }
        var (key, problem) = await ReadAsync(context, options);
        if (problem is not null)
        {
            await RefuseAsync(context, "rejected", problem);
        }
        else if (key is null)
        {
            reporter.Report(Kind, "skipped");
            await next(context);
        }
        else
        {
            await ClaimAsync(context, next, options, key);
        }
    }

    private static async Task<(string? Key, Problem? Problem)> ReadAsync(HttpContext context, IdempotencyOptions options)
    {
        var (key, fault) = ("", KeyFault.None);
        if (options.KeySelector is null && (fault = IdempotencyKey.Parse(context.Request.Headers[options.KeyHeader], out key)) != KeyFault.None)
        {
            return (null, Explain(fault, $"the {options.KeyHeader} header", options.Required));
        }

        var problem = await RequestBody.BufferAsync(context, options);
        if (problem is null && options.KeySelector is not null)
        {
            key = options.KeySelector(context, RequestBody.Bytes(context.Request.Body));
            fault = string.IsNullOrEmpty(key) ? KeyFault.Missing : IdempotencyKey.Check(key);
        }
        return fault == KeyFault.None ? (key, problem) : (null, Explain(fault, "the request", options.Required));
    }

    private static Problem? Explain(KeyFault fault, string place, bool required) => fault switch
    {
        KeyFault.Missing => required ? Problem.KeyMissing.Saying($"Send a key in {place}, and the same one with each retry.") : null,
        _ => Problem.KeyInvalid.Saying($"In {place}, {IdempotencyKey.Describe(fault)}."),
    };

    private async Task ClaimAsync(HttpContext context, RequestDelegate next, IdempotencyOptions options, string key)
    {
        var identity = requester.Of(context);
        var storeKey = IdempotencyKey.Scoped(identity, key);
        var request = new IdempotencyRequest
        {
            Fingerprint = options.NoFingerprint ? null : FingerprintOf(context.Request),
            Credential = identity.Caller.Length == 0 ? requester.Credentials.Digest(context) : null,
            Lock = options.Lock ?? TimeSpan.Zero,
            Retention = options.Retention,
            Wait = options.Wait,
            OnUnknown = options.OnUnknown,
        };

        IdempotencyClaim claim;
        try
        {
            // Nobody waits for a client that has left, but a claim that is answered at once is seen through.
            var leaving = options.Wait > TimeSpan.Zero ? context.RequestAborted : default;
            claim = await client.WithinAsync(options.Wait + options.Timeout, ct => client.BeginAsync(storeKey, request, ct), leaving);
        }
        catch (PenstockException e)
        {
            await RefuseAsync(context, "error", Problem.From(e), e);
            return;
        }

        if (claim.State == ClaimState.Acquired)
        {
            using var attempt = new Attempt(context, options, reporter, client.Time) { Key = key, Number = claim.Attempt };
            await attempt.RunAsync(next, new HeldClaim(client, storeKey, claim.Token, request, attempt.Lose)
            {
                Timeout = options.Timeout,
                SaveWait = options.SaveWait,
            });
            return;
        }
        await (claim.State switch
        {
            ClaimState.Completed => ReplayAsync(context, StoredResponse.Parse(claim.Result)),
            ClaimState.Pending => RefuseAsync(context, "in_progress", InProgress),
            ClaimState.Conflict => RefuseAsync(context, "conflict", KeyReused),
            ClaimState.OtherCredentials => RefuseAsync(context, "other_credentials", OtherCredentials),
            _ => RefuseAsync(context, "held", OutcomeUnknown),
        });
    }

    private static string FingerprintOf(HttpRequest request)
    {
        var fingerprint = Fingerprint.Of(request.Method, request.Target(), request.ContentType, request.Body);
        request.Body.Position = 0;
        return fingerprint;
    }

    private Task ReplayAsync(HttpContext context, StoredResponse? stored)
    {
        if (stored is { TooLarge: true })
        {
            return RefuseAsync(context, "not_replayable", Problem.ResponseTooLarge with
            {
                Detail = "The answer went to the first request only. The request will not run again.",
                Extensions = json => json.WriteNumber("original_status", stored.Status),
            });
        }
        if (stored is null or { Status: < 200 })
        {
            var fault = new InvalidDataException("The record does not hold a stored response of version 1.");
            return RefuseAsync(context, "error", Problem.ResponseUnreadable.Saying("The request will not run again."), fault);
        }
        reporter.Report(Kind, "replayed");
        context.Features.Set(HandlerSkipped.Instance);
        return Replay.SendAsync(context, stored);
    }

    private Task RefuseAsync(HttpContext context, string outcome, Problem problem, Exception? failure = null)
    {
        reporter.Report(Kind, outcome, failure);
        context.Features.Set(HandlerSkipped.Instance);
        return problem.WriteAsync(context.Response);
    }
}
