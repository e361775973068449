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
        Remaining: _counter.PenaltyLeft > 0 ? 0 : Math.Max(_counter.Rule.Capacity - _counter.InUse, 0),
        RetryAfter: TimeSpan.FromMilliseconds(Exceeded ? _wait : 0),
        Reset: TimeSpan.FromMilliseconds(limit.Allowance == 0 ? 0 : Math.Max(_counter.Wait(_counter.Rule.Capacity), _counter.PenaltyLeft)),
        Exceeded)
    {
        Burst = limit.Algorithm == LimitAlgorithm.TokenBucket ? _counter.Rule.Capacity : 0,
        Per = limit.Per,
        DryRun = limit.DryRun,
        Penalty = limit.Penalty,
        PenaltyLeft = TimeSpan.FromMilliseconds(_counter.PenaltyLeft),
    };

    // The tenant is free of a counter that it shares with others, and so must leave it as it is.
    public bool IsAloof => limit is { Per: LimitScope.Address, Allowance: 0 or LimitStatus.Unlimited };

    public long AmountOf(Charge charge) => string.IsNullOrEmpty(limit.Unit) ? charge.Cost : charge.Units?.GetValueOrDefault(limit.Unit) ?? 0;

    /// <summary>Notes whether an amount fits now. No wait helps one that is above the capacity.</summary>
    public void Ask(long need) => Exceeded = need > _counter.Rule.Capacity || (_wait = Math.Max(_counter.Wait(need), _counter.PenaltyLeft)) > 0;

    /// <summary>Closes a limit that has just been exceeded, unless it is closed already.</summary>
    public void Penalize()
    {
        if (Exceeded && _counter.Rule.Penalty > 0 && _counter.PenaltyLeft == 0)
        {
            _counter.Close();
            (_wait, Dirty) = (Math.Max(_wait, _counter.PenaltyLeft), true);
        }
    }

    public void Undo(long amount, long charged)
    {
        Dirty = _counter.InUse > 0 || _counter.PenaltyLeft > 0;
        _counter.Undo(amount, charged);
    }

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
