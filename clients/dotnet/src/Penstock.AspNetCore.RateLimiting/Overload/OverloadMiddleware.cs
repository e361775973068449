using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Protects capacity, and is no tenant's allowance. It gives no stored answer, so it may stand before authentication.</summary>
internal abstract class OverloadMiddleware
{
    protected static readonly Problem Overloaded = Problem.Overloaded.Saying("The request was not run. Try again shortly.").Soon();

    /// <summary>Counts a request once, though its pipeline may have the middleware twice or run again for an error page.</summary>
    public Task InvokeAsync(HttpContext context, RequestDelegate next) =>
        context.Features.Get<SkipTo>() is null && context.Items.TryAdd(this, null) ? AdmitAsync(context, next) : next(context);

    protected static Task RefuseAsync(HttpContext context, Problem problem)
    {
        context.Features.Set(HandlerSkipped.Instance);
        return problem.WriteAsync(context.Response);
    }

    protected abstract Task AdmitAsync(HttpContext context, RequestDelegate next);
}

/// <summary>Refuses requests by priority as this process fills up.</summary>
internal sealed class ShedMiddleware(IOptions<ShedOptions> options, Reporter reporter) : OverloadMiddleware
{
    private readonly ShedOptions _options = options.Value;
    private long _inFlight;

    protected override async Task AdmitAsync(HttpContext context, RequestDelegate next)
    {
        var entered = TryEnter(_options.Priority?.Invoke(context)
            ?? (context.Request.IsRead() || HttpMethods.IsOptions(context.Request.Method) ? ShedPriority.Normal : ShedPriority.High));
        try
        {
            reporter.Report("shed", entered ? "allowed" : _options.DryRun ? "would_refuse" : "refused");
            await (entered || _options.DryRun ? next(context) : RefuseAsync(context, Overloaded));
        }
        finally
        {
            Interlocked.Add(ref _inFlight, entered ? -1 : 0);
        }
    }

    // A request that is refused is never counted, even briefly, or a flood of those could crowd out a critical one.
    private bool TryEnter(ShedPriority priority)
    {
        var slots = _options.SlotsFor(priority);
        while (Volatile.Read(ref _inFlight) is var taken && taken < slots)
        {
            if (Interlocked.CompareExchange(ref _inFlight, taken + 1, taken) == taken)
            {
                return true;
            }
        }
        return false;
    }
}

/// <summary>Lets the requests that are not critical fill only a part of the fleet's capacity.</summary>
internal sealed class ReserveMiddleware(PenstockClient client, IOptions<ReserveOptions> options, Requester requester, Reporter reporter) : OverloadMiddleware
{
    private const string Kind = "reserve";

    private readonly ReserveOptions _options = options.Value;
    private readonly LimitOptions _policy = options.Value.ToPolicy();
    private readonly Gate _gate = new(client);

    protected override async Task AdmitAsync(HttpContext context, RequestDelegate next)
    {
        if (_options.Critical!(context))
        {
            reporter.Report(Kind, "exempt", policy: _options.Name);
            await next(context);
            return;
        }
        var subject = new LimitSubject(_options.Name, requester.Of(context, keep: false).Tenant) { Limits = _policy.Limits };
        Verdict[] verdicts;
        try
        {
            (_, verdicts) = await _gate.CheckAsync([new(subject, new() { DryRun = _options.DryRun }, _policy)]);
        }
        catch (PenstockException e)
        {
            reporter.Report(Kind, "error", e, _options.Name);
            await RefuseAsync(context, Problem.From(e));
            return;
        }
        await using var verdict = verdicts[0];
        reporter.Report(Kind, LimitMiddleware.Word(verdict.Decision.Outcome), verdict.Outage, _options.Name, PolicyRules.Refuser(verdict.Decision));
        await (verdict.Decision.IsAllowed ? LimitMiddleware.RunAsync(context, next, verdicts)
            : RefuseAsync(context, verdict.Decision.Outcome == LimitOutcome.Refused ? Overloaded : LimitHeaders.Refusal(verdict.Decision)));
    }
}
