namespace Penstock;

/// <summary>The counters of one subject in this process. They ignore charge IDs.</summary>
internal sealed record Tally(LimitMemory Memory, LimitSubject Subject, IReadOnlyList<Limit> Limits, bool DryRun)
{
    /// <summary>Whether the limits are counted from zero, apart from those that the server reports.</summary>
    public bool IsFallback { get; init; }

    public LimitDecision Check(Charge charge) => Memory.Decide([(this, charge)])[0];

    /// <summary>Decides, but charges nothing.</summary>
    public LimitDecision Peek(Charge charge) => Memory.Decide([(this, charge)], keep: false)[0] with { Permit = 0 };

    public void Adjust(Charge delta) => Memory.Update(this, meters => PolicyRules.Adjust(meters, delta));

    /// <summary>Counts a permit of the server, so that an outage finds it in flight.</summary>
    public void Hold(long permit) => EachConcurrent(meter => meter.Hold(permit));

    public void Renew(long permit) => EachConcurrent(meter =>
    {
        if (meter.Release(permit))
        {
            meter.Hold(permit);
        }
    });

    public void Release(long permit) => EachConcurrent(meter => meter.Release(permit));

    private void EachConcurrent(Action<Meter> change) =>
        Memory.Update(this, meters => Array.ForEach(Array.FindAll(meters, meter => meter.IsConcurrent), change));
}
