using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc.ApiExplorer;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Claims a request's key, and then runs the handler, replays its answer or refuses.</summary>
internal sealed partial class IdempotencyMiddleware(
    PenstockClient client, IOptions<IdempotencyOptions> defaults, Requester requester, Reporter reporter, Questions questions)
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

    public override void Describe(Endpoint endpoint, ApiDescription api)
    {
        if (PlanFor(endpoint) is not { } plan || !plan.ActsOn(api.HttpMethod ?? HttpMethods.Post))
        {
            return;
        }
        if (!plan.KeyIsInBody)
        {
            ApiDescriptions.AddHeader(api, plan.KeyHeader, plan.Required);
        }
        ApiDescriptions.AddProblem(api, Problem.InProgress);
        if (!plan.NoFingerprint)
        {
            ApiDescriptions.AddProblem(api, Problem.KeyReused);
        }
    }

    protected override IdempotencyOptions? Plan(EndpointMetadataCollection metadata)
    {
        var plan = metadata.GetMetadata<DisableIdempotencyAttribute>() is null ? metadata.Configure(defaults.Value.Copy(), static o => o.Validate()) : null;
        if (plan?.Resolver is not null)
        {
            questions.Watch(plan);
        }
        return plan;
    }

    protected override Task InvokeAsync(HttpContext context, RequestDelegate next, IdempotencyOptions plan) =>
        plan.ActsOn(context.Request.Method) ? HandleAsync(context, next, plan) : next(context);

    private async Task HandleAsync(HttpContext context, RequestDelegate next, IdempotencyOptions options)
    {
        if (context.Features.Get<ErrorPageHold>() is { } hold)
        {
            await hold.CancelAsync(); // outer middleware may be running the request again after an exception
        }
        var (key, problem) = await KeyedRequest.ReadKeyAsync(context, options);
        if (key is not null)
        {
            _ = requester.Of(context); // whose share of the memory it uses

            // Once the handler has run, its answer is kept whatever that takes.
            problem = InFlight.Admits(context) ? await RequestBody.BufferAsync(context, options) : InFlight.NoRoom;
        }
        if (problem is not null)
        {
            await RefuseAsync(context, "rejected", problem);
        }
        else if (options.Database is not null)
        {
            await TransactAsync(context, next, options, key is null ? null : new KeyedRequest(context, options, key, client, requester));
        }
        else if (key is null)
        {
            reporter.Report(Kind, "skipped");
            await next(context);
        }
        else
        {
            await ClaimAsync(context, next, options, new KeyedRequest(context, options, key, client, requester));
        }
    }

    private async Task ClaimAsync(HttpContext context, RequestDelegate next, IdempotencyOptions options, KeyedRequest request)
    {
        var terms = TermsOf(context, options, request);
        if (options.Resolver is { } resolver)
        {
            terms = terms with { Resolver = (resolver.Name, Questions.About(context.Request)) };
        }
        IdempotencyClaim claim;
        try
        {
            do
            {
                claim = await request.BeginAsync(terms);
            }
            while (claim.Question is { } turn && await questions.ResolveAsync(options, turn));
        }
        catch (PenstockException e)
        {
            await RefuseAsync(context, "error", Problem.From(e), e);
            return;
        }
        if (claim.State == ClaimState.Unknown && options.Resolver is not null)
        {
            await RefuseAsync(context, "held", OutcomeUnknown.Soon()); // then a retry asks again
            return;
        }
        if (claim.State != ClaimState.Acquired)
        {
            await AnswerAsync(context, claim);
            return;
        }

        using var attempt = new Attempt(context, options, reporter, client.Time) { Key = request.Key, Number = claim.Attempt };
        await attempt.RunAsync(next, new HeldClaim(client, request.StoreKey, claim.Token, terms, attempt.Lose)
        {
            Timeout = options.Timeout,
            SaveWait = options.SaveWait,
        });
    }

    private Task AnswerAsync(HttpContext context, IdempotencyClaim claim) => claim.State switch
    {
        ClaimState.Completed => ReplayAsync(context, StoredResponse.Parse(claim.Result)),
        ClaimState.Pending => RefuseAsync(context, "in_progress", InProgress),
        ClaimState.Conflict => RefuseAsync(context, "conflict", KeyReused),
        ClaimState.OtherCredentials => RefuseAsync(context, "other_credentials", OtherCredentials),
        _ => RefuseAsync(context, "held", OutcomeUnknown),
    };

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
        if (!InFlight.TrySend(context, stored.Body))
        {
            return RefuseAsync(context, "rejected", InFlight.NoRoom);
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
