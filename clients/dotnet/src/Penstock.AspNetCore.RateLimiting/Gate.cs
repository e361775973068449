namespace Penstock;

/// <summary>Asks the server under a deadline, and decides without it in an outage.</summary>
internal sealed class Gate(PenstockClient client)
{
    private static readonly LimitDecision Uncounted = new(LimitOutcome.Allowed, 0, TimeSpan.Zero, TimeSpan.Zero, []);

    private readonly LocalLimiter _local = new(client.Time);
    private readonly SeenLimits _seen = new();

    /// <exception cref="PenstockException">The server failed in a way that is no outage, or the outage mode is to deny.</exception>
    public async Task<Verdict> CheckAsync(LimitSubject subject, Charge charge, LimitOptions options, CancellationToken cancellationToken = default)
    {
        try
        {
            var decision = await client.WithinAsync(options.Timeout, ct => client.CheckAsync(subject, charge, ct), cancellationToken);
            if (options is { OnOutage: OutageMode.Local, Fallback.Count: 0 } && subject.Limits is not { Count: > 0 })
            {
                _seen.Note(subject, decision.Limits);
            }
            return new Verdict(decision, subject, charge, options, client, local: null);
        }
        catch (PenstockException e) when (e.IsOutage && (options.OnOutage != OutageMode.Deny || charge.DryRun))
        {
            var limits = options.OnOutage != OutageMode.Local ? []
                : options.Fallback.Count > 0 ? options.Fallback
                : subject.Limits is { Count: > 0 } inline ? inline
                : _seen.Of(subject);
            var standIn = subject with { Limits = limits };
            return new Verdict(limits.Count > 0 ? _local.Check(standIn, charge) : Uncounted, standIn, charge, options, client, _local) { Outage = e };
        }
    }
}

/// <summary>A decision, with the duty to release its permit and the means to correct its charge wherever that was counted.</summary>
internal sealed class Verdict : IAsyncDisposable
{
    private readonly LimitSubject _subject;
    private readonly PenstockClient _client;
    private readonly LocalLimiter? _local;
    private readonly Renewal? _renewal;
    private long _permit;

    public Verdict(LimitDecision decision, LimitSubject subject, Charge charge, LimitOptions options, PenstockClient client, LocalLimiter? local)
    {
        (Decision, _subject, Charge, Options, _client, _local, _permit) = (decision, subject, charge, options, client, local, decision.Permit);

        // A request whose permit is lost runs on: to cut it off would waste the work that the limit protects.
        if (_permit != 0 && local is null)
        {
            _renewal = new Renewal(client, decision.PermitTtl, RenewAsync);
        }
    }

    public LimitDecision Decision { get; private set; }

    public Charge Charge { get; }

    public LimitOptions Options { get; }

    /// <summary>The server's failure, if the decision was made without it.</summary>
    public PenstockException? Outage { get; init; }

    public string Policy => _subject.Policy;

    // When only dry-run limits are exceeded, the request is charged all the same.
    private bool WasCharged =>
        Decision is { Limits.Count: > 0, Outcome: LimitOutcome.Allowed } || (Decision.Outcome == LimitOutcome.WouldRefuse && !Charge.DryRun);

    private long Cost => Charge.Cost == 0 ? 1 : Charge.Cost;

    /// <summary>Charges or gives back the difference between the estimate and the actual amounts. The cost has the unit "".</summary>
    public async Task CorrectAsync(IReadOnlyDictionary<string, long> actual)
    {
        var differences = actual.Where(used => used.Value != Estimate(used.Key)).ToDictionary(used => used.Key, used => used.Value - Estimate(used.Key));
        if (!WasCharged || differences.Count == 0)
        {
            return;
        }
        differences.Remove("", out var cost);
        var delta = new Charge(cost) { Units = differences, Id = Charge.Id };
        if (_local is not null)
        {
            _local.Adjust(_subject, delta);
            return;
        }
        await _client.WithinAsync(Options.Timeout, async ct =>
        {
            await _client.AdjustAsync(_subject, delta, ct);
            return true;
        });
    }

    /// <summary>Gives the whole charge back, because a later policy stopped the request.</summary>
    public async Task RefundAsync()
    {
        // The retry of a charge with an ID costs nothing, so it would pass for free after a refund.
        if (WasCharged && string.IsNullOrEmpty(Charge.Id))
        {
            await CorrectAsync((Charge.Units?.Keys ?? []).Append("").Distinct().ToDictionary(unit => unit, _ => 0L));
            Decision = Decision with { Limits = [.. Decision.Limits.Select(limit => limit with { Remaining = limit.Remaining + Estimate(limit.Unit) })] };
        }
    }

    public ValueTask DisposeAsync()
    {
        var permit = Interlocked.Exchange(ref _permit, 0);
        if (permit == 0)
        {
            return default;
        }
        _renewal?.Dispose();
        _local?.ReleasePermit(_subject);
        return _local is null ? new(ReleaseOnServerAsync(permit)) : default;
    }

    private long Estimate(string unit) => unit.Length == 0 ? Cost : Charge.Units?.GetValueOrDefault(unit) ?? 0;

    private Task<bool> RenewAsync() => _client.RenewPermitAsync(_subject, Decision.Permit);

    private Task ReleaseOnServerAsync(long permit) =>
        _client.TryAsync(() => _client.WithinAsync(Options.Timeout, ct => _client.ReleasePermitAsync(_subject, permit, ct)));
}
