using System.Threading.RateLimiting;

namespace Penstock;

/// <summary>A limiter for the built-in rate limiting middleware, or any other user of <see cref="PartitionedRateLimiter{TResource}"/>.</summary>
/// <remarks>
/// Only <c>AcquireAsync</c> asks the server. <c>AttemptAcquire</c> must not block, so it always fails, which sends the
/// built-in middleware on to <c>AcquireAsync</c>. An outage under <see cref="OutageMode.Deny"/>, like any other failure, is a
/// <see cref="PenstockException"/> and never a refusal.
/// </remarks>
public sealed class PenstockRateLimiter<TResource> : PartitionedRateLimiter<TResource>
{
    private readonly PenstockClient _client;
    private readonly Func<TResource, LimitSubject> _subjectOf;
    private readonly LimitOptions _options;
    private readonly Gate _gate;

    /// <summary>Creates a limiter.</summary>
    /// <param name="client">The client, which the limiter does not dispose.</param>
    /// <param name="subjectOf">Says whose allowance a resource uses.</param>
    /// <param name="options">Of these, <c>Limits</c>, <c>DryRun</c>, <c>OnOutage</c>, <c>Fallback</c> and <c>Timeout</c> apply.</param>
    public PenstockRateLimiter(PenstockClient client, Func<TResource, LimitSubject> subjectOf, LimitOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(client);
        ArgumentNullException.ThrowIfNull(subjectOf);
        (_client, _subjectOf, _options, _gate) = (client, subjectOf, options?.Copy() ?? new(), new Gate(client));
        _options.Check(new Checks()).Result.ThrowIfFailed<LimitOptions>();
    }

    /// <summary>Returns null, as the figures are on the server. See <see cref="PenstockClient.GetUsageAsync"/>.</summary>
    public override RateLimiterStatistics? GetStatistics(TResource resource) => null;

    /// <inheritdoc/>
    protected override RateLimitLease AttemptAcquireCore(TResource resource, int permitCount) => new Lease(acquired: false);

    /// <inheritdoc/>
    protected override async ValueTask<RateLimitLease> AcquireAsyncCore(TResource resource, int permitCount, CancellationToken cancellationToken)
    {
        var subject = _subjectOf(resource);
        subject = subject with { Limits = subject.Limits ?? _options.Limits };
        if (permitCount == 0)
        {
            return new Lease(await HasRoomAsync(subject, cancellationToken));
        }
        var (decision, verdicts) = await _gate.CheckAsync([new(subject, new Charge(permitCount) { DryRun = _options.DryRun }, _options)], cancellationToken);
        return new Lease(decision.IsAllowed, verdicts[0]);
    }

    private async Task<bool> HasRoomAsync(LimitSubject subject, CancellationToken cancellationToken)
    {
        try
        {
            var usage = await _client.WithinAsync(_options.Timeout, ct => _client.GetUsageAsync(subject, ct), cancellationToken);
            return _options.DryRun || (!usage.Blocked && (usage.Exempt || usage.Limits.All(limit => limit.Remaining > 0)));
        }
        catch (PenstockException e) when (e.IsOutage && _options.OnOutage != OutageMode.Deny && (_options.DryRun || !_gate.Memory.NeedsServer(subject)))
        {
            return _options.OnOutage == OutageMode.Allow || _gate.Memory.TallyOf(subject).Peek(new Charge { DryRun = _options.DryRun }).IsAllowed;
        }
    }

    private sealed class Lease(bool acquired, Verdict? verdict = null) : RateLimitLease
    {
        public override bool IsAcquired => acquired;

        public override IEnumerable<string> MetadataNames =>
            verdict?.Decision.Outcome == LimitOutcome.Refused ? [MetadataName.RetryAfter.Name, MetadataName.ReasonPhrase.Name] : [];

        public override bool TryGetMetadata(string metadataName, out object? metadata)
        {
            metadata = !MetadataNames.Contains(metadataName) ? null
                : metadataName == MetadataName.RetryAfter.Name ? verdict!.Decision.RetryAfter
                : LimitHeaders.Refusal(verdict!.Decision).Detail;
            return metadata is not null;
        }

        protected override void Dispose(bool disposing)
        {
            _ = verdict?.DisposeAsync().AsTask();
            base.Dispose(disposing);
        }
    }
}
