namespace Penstock;

/// <summary>One limit and its counter, during one operation.</summary>
internal sealed class Meter(Limit limit, Counter counter)
{
    private Counter _counter = counter;
    private long _wait;

    public Limit Limit => limit;

    public Counter Counter => _counter;

    public bool IsConcurrent => limit.Algorithm == LimitAlgorithm.Concurrency;

    /// <summary>Whether the counter has to be kept.</summary>
    public bool Dirty { get; private set; }

    public bool Exceeded { get; set; }

    public LimitStatus Status => new(
        limit.Name,
        limit.Algorithm,
        limit.Allowance,
        TimeSpan.FromMilliseconds(_counter.Rule.Period),
        limit.Unit ?? "",
        Remaining: Math.Max(_counter.Rule.Capacity - _counter.InUse, 0),
        RetryAfter: TimeSpan.FromMilliseconds(Exceeded ? _wait : 0),
        Reset: TimeSpan.FromMilliseconds(_counter.Wait(_counter.Rule.Capacity)),
        Exceeded)
    {
        Burst = limit.Algorithm == LimitAlgorithm.TokenBucket ? _counter.Rule.Capacity : 0,
        Per = limit.Per,
        DryRun = limit.DryRun,
    };

    public long AmountOf(Charge charge) => string.IsNullOrEmpty(limit.Unit) ? charge.Cost : charge.Units?.GetValueOrDefault(limit.Unit) ?? 0;

    /// <summary>Notes whether an amount within the capacity fits now.</summary>
    public void Ask(long need) => Exceeded = (_wait = _counter.Wait(need)) > 0;

    public void Add(long amount)
    {
        _counter.Add(amount);
        Dirty |= amount != 0;
    }

    public void Hold(long permit)
    {
        _counter.Release(permit);
        _counter.Hold(permit);
        Dirty = true;
    }

    public bool Release(long permit) => Dirty = _counter.Release(permit);
}
