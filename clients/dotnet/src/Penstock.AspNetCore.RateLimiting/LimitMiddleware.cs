using System.Collections.Concurrent;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Mvc.ApiExplorer;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Endpoint metadata that names a policy.</summary>
internal interface ILimitMetadata : IEndpointOptions<LimitOptions>
{
    string Policy { get; }
}

internal sealed record LimitPolicy(string Name, LimitOptions Options);

/// <summary>The actual amounts that a handler has reported, by unit.</summary>
internal sealed class ReportedUsage : ConcurrentDictionary<string, long>;

/// <summary>Charges a request to all the policies of its endpoint or to none, in one call.</summary>
internal sealed class LimitMiddleware(
    PenstockClient client, IOptions<PenstockLimitsOptions> limits, IOptions<PenstockOptions> shared, Requester requester, Reporter reporter,
    Pipeline pipeline, TimeProvider time)
    : EndpointMiddleware<LimitPolicy[]>, IAdmission
{
    private const string Kind = "limit";
    private const int MaxPolicies = 16;

    private readonly PenstockLimitsOptions _limits = limits.Value;
    private readonly ClientAddress _address = new(shared.Value.TrustedProxies);
    private readonly Gate _gate = new(client);
    private readonly Attempts _attempts = new(time);
    private readonly Preflights _preflights = new(time);

    public override void Describe(Endpoint endpoint, ApiDescription api)
    {
        if (PlanFor(endpoint) is not null)
        {
            ApiDescriptions.AddProblem(api, Problem.LimitExceeded);
        }
    }

    protected override LimitPolicy[]? Plan(EndpointMetadataCollection metadata)
    {
        if (metadata.GetMetadata<DisableLimitsAttribute>() is not null)
        {
            return null;
        }

        // A policy that both a group and its endpoint name is charged once, with the settings of both.
        LimitPolicy[] policies = [.. pipeline.NeedsOf(metadata).OfType<ILimitMetadata>().GroupBy(layer => layer.Policy, Configure)];
        new Checks().That(policies.Length <= MaxPolicies, $"An endpoint may have at most {MaxPolicies} policies.").Result.ThrowIfFailed<LimitOptions>();
        return policies.Length > 0 ? policies : _limits.DefaultPolicy is { } name ? [Configure(name, [])] : null;
    }

    protected override async Task InvokeAsync(HttpContext context, RequestDelegate next, LimitPolicy[] plan)
    {
        if (Preflights.Include(context.Request) && plan.Any(policy => policy.Options.Exempt?.Invoke(context) != true))
        {
            await _preflights.ServeAsync(context, _address.Of(context), next);
            return;
        }
        if (ItemsOf(context, plan) is not { Count: > 0 } items)
        {
            await next(context);
            return;
        }
        using var attempt = items.Exists(item => item.Options.CountStatuses.Count > 0) ? _attempts.Begin(_address.Of(context)) : null;
        if (await CheckAsync(context, items, attempt) is not var (decision, verdicts))
        {
            return;
        }
        var linger = decision.IsAllowed ? Linger.ForUsageHeaders(context, verdicts, time) : null;
        try
        {
            LimitHeaders.Add(context, decision, items.Exists(item => item.Options.LegacyHeaders));
            context.WatchRefusals();
            await (!decision.IsAllowed ? RefuseAsync(context, decision, verdicts)
                : attempt is not null ? RunAndRefundAsync(context, next, verdicts, attempt)
                : RunAsync(context, next, verdicts));
        }
        finally
        {
            linger?.Dispose();
            var status = context.Response.MeantStatus();
            foreach (var verdict in verdicts)
            {
                if (status == StatusCodes.Status401Unauthorized)
                {
                    await verdict.DisownAsync(CorrectionFailed(verdict));
                }
                else if (status >= StatusCodes.Status400BadRequest && !context.RequestAborted.IsCancellationRequested)
                {
                    await verdict.DoubtAsync(CorrectionFailed(verdict));
                }
                if (ActualUsage(context, verdict) is { } usage)
                {
                    await verdict.CorrectAsync(usage, CorrectionFailed(verdict));
                }
                if (context.Features.Get<HandlerSkipped>() == HandlerSkipped.Instance)
                {
                    await verdict.UnbillAsync(CorrectionFailed(verdict));
                }
                await verdict.DisposeAsync();
            }
        }
    }

    // The refund comes before the answer is sent, so that the client's next request finds the room again.
    private async Task RunAndRefundAsync(HttpContext context, RequestDelegate next, Verdict[] verdicts, Attempts.Attempt attempt)
    {
        var judged = false;
        async Task RefundAsync()
        {
            int[] statuses = [context.Response.StatusCode, context.Response.MeantStatus()];
            var (first, refunded) = (!judged, false);
            judged = true;

            // Once the client has left, the status may say only that.
            foreach (var verdict in first && !context.RequestAborted.IsCancellationRequested ? verdicts : [])
            {
                if (verdict.Options.CountStatuses is { Count: > 0 } counted && !counted.Any(statuses.Contains) && (verdict.Decision.WasCharged || verdict.Billed))
                {
                    await verdict.RefundAsync(CorrectionFailed(verdict));
                    if (verdict.Decision.WasCharged)
                    {
                        LimitHeaders.ShowRefund(context, verdict);
                        refunded = true;
                    }
                }
            }
            attempt.End(refunded);
        }

        context.Response.OnStarting(RefundAsync);
        try
        {
            await RunAsync(context, next, verdicts);
            await RefundAsync();
        }
        finally
        {
            judged = true; // an error page is not the handler's answer
        }
    }

    public static Task RunAsync(HttpContext context, RequestDelegate next, Verdict[] verdicts) =>
        Array.Exists(verdicts, verdict => verdict.Decision.Permit != 0) ? RunWithPermitsAsync(context, next, verdicts) : next(context);

    private static async Task RunWithPermitsAsync(HttpContext context, RequestDelegate next, Verdict[] verdicts)
    {
        var body = context.Features.GetRequiredFeature<IHttpResponseBodyFeature>();
        context.Features.Set<IHttpResponseBodyFeature>(
            new PermitBody(context.Response, body, () => Task.WhenAll(verdicts.Select(verdict => verdict.DisposeAsync().AsTask()))));
        try
        {
            await next(context);
        }
        finally
        {
            context.Features.Set(body);
        }
    }

    // A replay or a cache hit counts as a request, but uses no units. A repeat of a charge with an ID was never charged them.
    private IReadOnlyDictionary<string, long>? ActualUsage(HttpContext context, Verdict verdict)
    {
        var (reported, skipped) = (context.Features.Get<ReportedUsage>(), context.Features.Get<HandlerSkipped>() is not null);
        if (skipped && verdict.Charge.Units is { } estimate && string.IsNullOrEmpty(verdict.Charge.Id))
        {
            return estimate.Keys.ToDictionary(unit => unit, _ => 0L);
        }

        // The usage headers of a stored answer are those of an earlier run.
        return skipped || verdict.Options.UsageHeaders.Count == 0 || !(verdict.Decision.WasCharged || verdict.Billed)
            ? reported
            : UsageHeaders.Read(context, verdict.Options.UsageHeaders, reported, (outcome, fault) => reporter.Report(Kind, outcome, fault, verdict.Policy));
    }

    private LimitPolicy Configure(string name, IEnumerable<ILimitMetadata> layers)
    {
        var options = _limits.For(name);
        foreach (var layer in layers)
        {
            layer.Apply(options);
        }
        PenstockLimitsOptions.Check(new Checks(), name, options).Result.ThrowIfFailed<LimitOptions>();
        return new LimitPolicy(name, options);
    }

    private List<GateItem> ItemsOf(HttpContext context, LimitPolicy[] policies)
    {
        var items = new List<GateItem>(policies.Length);
        foreach (var policy in policies)
        {
            if (policy.Options.Exempt?.Invoke(context) == true)
            {
                reporter.Report(Kind, "exempt", policy: policy.Name);
            }
            else
            {
                items.Add(new(SubjectOf(context, policy), ChargeOf(context, policy.Options), policy.Options));
            }
        }
        return items;
    }

    /// <returns>Null if the check failed, and the request has been answered.</returns>
    private async Task<(LimitDecision, Verdict[])?> CheckAsync(HttpContext context, List<GateItem> items, Attempts.Attempt? attempt)
    {
        try
        {
            // A client that hangs up does not cancel this: its charge is on the way in any case.
            var ruling = await _gate.CheckAsync(items);
            while (attempt is not null && Array.Exists(ruling.Verdicts, MayBeRefunded) && await attempt.AgainAsync(context.RequestAborted))
            {
                ruling = await _gate.CheckAsync(items);
            }
            foreach (var verdict in ruling.Verdicts)
            {
                // A policy that had room for a request which another stopped has neither allowed nor refused it.
                var (outcome, refuser) = (verdict.Decision.Outcome, PolicyRules.Refuser(verdict.Decision));
                if (outcome != LimitOutcome.Refused || refuser is not null)
                {
                    reporter.Report(Kind, Word(outcome), verdict.Outage, verdict.Policy, refuser);
                }
            }
            return ruling;
        }
        catch (PenstockException e)
        {
            items.ForEach(item => reporter.Report(Kind, "error", e, item.Subject.Policy));
            await Problem.From(e).WriteAsync(context.Response);
            return null;
        }
    }

    // The limit that refused may be full only with requests in flight.
    private static bool MayBeRefunded(Verdict verdict) =>
        verdict.Decision.Outcome == LimitOutcome.Refused && verdict.Options.CountStatuses.Count > 0 && PolicyRules.Refuser(verdict.Decision) is not null;

    private LimitSubject SubjectOf(HttpContext context, LimitPolicy policy)
    {
        var (tenant, caller) = requester.Of(context);
        return new LimitSubject(policy.Name, tenant, caller)
        {
            Address = _address.Of(context),
            Limits = policy.Options.Limits,
        };
    }

    private static Charge ChargeOf(HttpContext context, LimitOptions options) => new(options.Cost?.Invoke(context) ?? 0)
    {
        Units = options.Units?.Invoke(context),
        Id = options.ChargeId?.Invoke(context),
        Verified = context.Features.Get<ApiKey>() is not null,
        DryRun = options.DryRun,
    };

    private Action<PenstockException> CorrectionFailed(Verdict verdict) => e => reporter.Report(Kind, "correction_failed", e, verdict.Policy);

    private static async Task RefuseAsync(HttpContext context, LimitDecision decision, Verdict[] verdicts)
    {
        var verdict = verdicts.MaxBy(each => (each.Decision.Outcome == decision.Outcome, each.Decision.RetryAfter))!;
        var problem = LimitHeaders.Refusal(decision);
        if (decision.Outcome is LimitOutcome.Refused or LimitOutcome.OutOfCredit && context.RequestServices.GetService<IRetryAnswers>() is { } retries)
        {
            if (await retries.TryAnswerAsync(context, problem.RetryAfter, storeIsDown: verdict.Outage is not null) is not { } wait)
            {
                return;
            }
            problem = decision.Outcome == LimitOutcome.Refused ? problem with { RetryAfter = wait } : problem;
        }
        if (decision.Outcome == LimitOutcome.OutOfCredit)
        {
            context.Features.Set(HandlerSkipped.Instance); // or idempotency further out would replay this after a top-up
        }
        if (verdict.Options.OnRefused is not { } refuse)
        {
            await problem.WriteAsync(context.Response);
            return;
        }
        problem.SetStatus(context.Response);
        LimitHeaders.SendEarly(context);
        await refuse(context, decision);
    }

    public static string Word(LimitOutcome outcome) => outcome switch
    {
        LimitOutcome.Allowed => "allowed",
        LimitOutcome.Exempt => "exempt",
        LimitOutcome.WouldRefuse => "would_refuse",
        LimitOutcome.Refused => "refused",
        LimitOutcome.NotInPlan => "not_in_plan",
        LimitOutcome.OutOfCredit => "out_of_credit",
        _ => "blocked",
    };
}
