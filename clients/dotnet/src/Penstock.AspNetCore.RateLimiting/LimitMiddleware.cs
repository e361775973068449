using System.Collections.Concurrent;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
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

/// <summary>Charges a request to each policy of its endpoint in turn, and gives those charges back if a later one stops it.</summary>
internal sealed class LimitMiddleware(
    PenstockClient client, IOptions<PenstockLimitsOptions> limits, IOptions<PenstockOptions> shared, Requester requester, Reporter reporter)
    : EndpointMiddleware<LimitPolicy[]>
{
    private const string Kind = "limit";

    private readonly PenstockLimitsOptions _limits = limits.Value;
    private readonly ClientAddress _address = new(shared.Value.TrustedProxies);
    private readonly Gate _gate = new(client);

    protected override LimitPolicy[]? Plan(EndpointMetadataCollection metadata)
    {
        if (metadata.GetMetadata<DisableLimitsAttribute>() is not null)
        {
            return null;
        }

        // A policy that both a group and its endpoint name is charged once, with the settings of both.
        LimitPolicy[] policies = [.. metadata.GetOrderedMetadata<ILimitMetadata>().GroupBy(layer => layer.Policy, Configure)];
        return policies.Length > 0 ? policies : _limits.DefaultPolicy is { } name ? [Configure(name, [])] : null;
    }

    protected override async Task InvokeAsync(HttpContext context, RequestDelegate next, LimitPolicy[] plan)
    {
        var verdicts = new List<Verdict>(plan.Length);
        try
        {
            if (await AdmitAsync(context, plan, verdicts))
            {
                await (verdicts.Exists(verdict => verdict.Decision.Permit != 0) ? RunWithPermitsAsync(context, next, verdicts) : next(context));
            }
        }
        finally
        {
            foreach (var verdict in verdicts)
            {
                if (ActualUsage(context, verdict.Charge) is { } usage)
                {
                    await CorrectAsync(verdict, usage);
                }
                await verdict.DisposeAsync();
            }
        }
    }

    private static async Task RunWithPermitsAsync(HttpContext context, RequestDelegate next, List<Verdict> verdicts)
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
    private static IReadOnlyDictionary<string, long>? ActualUsage(HttpContext context, Charge charge) =>
        charge.Units is { } estimate && string.IsNullOrEmpty(charge.Id) && context.Features.Get<HandlerSkipped>() is not null
            ? estimate.Keys.ToDictionary(unit => unit, _ => 0L)
            : context.Features.Get<ReportedUsage>();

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

    /// <returns>Whether the request may go on. If not, it has been answered.</returns>
    private async Task<bool> AdmitAsync(HttpContext context, LimitPolicy[] policies, List<Verdict> verdicts)
    {
        foreach (var policy in policies)
        {
            if (policy.Options.Exempt?.Invoke(context) == true)
            {
                reporter.Report(Kind, "exempt", policy: policy.Name);
                continue;
            }

            Verdict verdict;
            try
            {
                // A client that hangs up does not cancel this: its charge is on the way in any case.
                verdicts.Add(verdict = await _gate.CheckAsync(SubjectOf(context, policy), ChargeOf(context, policy.Options), policy.Options));
            }
            catch (PenstockException e)
            {
                reporter.Report(Kind, "error", e, policy.Name);
                await StopAsync(context, verdicts);
                await Problem.From(e).WriteAsync(context.Response);
                return false;
            }

            reporter.Report(Kind, Word(verdict.Decision.Outcome), verdict.Outage, policy.Name, PolicyRules.Refuser(verdict.Decision));
            if (!verdict.Decision.IsAllowed)
            {
                await StopAsync(context, verdicts);
                await RefuseAsync(context, verdict);
                return false;
            }
        }
        AddHeaders(context, verdicts);
        return true;
    }

    private LimitSubject SubjectOf(HttpContext context, LimitPolicy policy)
    {
        var (tenant, caller) = requester.Of(context);
        return new LimitSubject(policy.Name, tenant, caller)
        {
            Address = tenant.Length == 0 || caller.Length == 0 ? _address.Of(context) : null,
            Limits = policy.Options.Limits,
        };
    }

    private static Charge ChargeOf(HttpContext context, LimitOptions options) => new(options.Cost?.Invoke(context) ?? 0)
    {
        Units = options.Units?.Invoke(context),
        Id = options.ChargeId?.Invoke(context),
        DryRun = options.DryRun,
    };

    private async Task StopAsync(HttpContext context, List<Verdict> verdicts)
    {
        foreach (var verdict in verdicts)
        {
            await CorrectAsync(verdict, usage: null);
        }
        AddHeaders(context, verdicts);
    }

    // With no usage, the request did not run and its whole charge goes back.
    private Task CorrectAsync(Verdict verdict, IReadOnlyDictionary<string, long>? usage)
    {
        void Failed(PenstockException e) => reporter.Report(Kind, "correction_failed", e, verdict.Policy);
        return usage is null ? verdict.RefundAsync(Failed) : verdict.CorrectAsync(usage, Failed);
    }

    private static void AddHeaders(HttpContext context, List<Verdict> verdicts)
    {
        var response = context.Response;
        void Add() => verdicts.ForEach(verdict => LimitHeaders.Add(response.Headers, verdict.Decision, verdict.Options.LegacyHeaders));
        Add();

        // An exception handler clears the headers before it writes its page.
        response.OnStarting(() =>
        {
            if (!response.Headers.ContainsKey("RateLimit"))
            {
                Add();
            }
            LimitHeaders.RenameRepeats(response.Headers);
            return Task.CompletedTask;
        });
    }

    private static async Task RefuseAsync(HttpContext context, Verdict verdict)
    {
        var problem = LimitHeaders.Refusal(verdict.Decision);
        if (verdict.Decision.Outcome == LimitOutcome.Refused && context.RequestServices.GetService<IRetryAnswers>() is { } retries)
        {
            if (await retries.TryAnswerAsync(context, problem.RetryAfter, storeIsDown: verdict.Outage is not null) is not { } wait)
            {
                return;
            }
            problem = problem with { RetryAfter = wait };
        }
        if (verdict.Options.OnRefused is not { } refuse)
        {
            await problem.WriteAsync(context.Response);
            return;
        }
        problem.SetStatus(context.Response);
        await refuse(context, verdict.Decision);
    }

    private static string Word(LimitOutcome outcome) => outcome switch
    {
        LimitOutcome.Allowed => "allowed",
        LimitOutcome.Exempt => "exempt",
        LimitOutcome.WouldRefuse => "would_refuse",
        LimitOutcome.Refused => "refused",
        _ => "blocked",
    };
}
