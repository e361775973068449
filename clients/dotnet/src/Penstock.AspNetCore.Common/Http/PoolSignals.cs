using System.Diagnostics.Metrics;

namespace Penstock;

/// <summary>Shows the pools of <see cref="InFlight"/> in metrics and in the health check.</summary>
internal static class PoolSignals
{
    private const double LowFraction = 0.6;
    private static readonly TimeSpan Lately = TimeSpan.FromMinutes(1);

    /// <summary>The other pools are meant to fill: what does not fit there waits or goes elsewhere.</summary>
    public static LocalPool Spill { get; } = new(InFlight.Spill.Name, () => StateOf(InFlight.Spill));

    public static Meter WithPools(this Meter meter)
    {
        meter.CreateObservableGauge("penstock.pool.used", () => Each(pool => pool.Used), "By", "What a pool holds.");
        meter.CreateObservableGauge("penstock.pool.bound", () => Each(pool => pool.Bound), "By", "What a pool may hold.");
        meter.CreateObservableCounter(
            "penstock.pool.refusals",
            () => Each(pool => pool.Full, Reason("full")).Concat(Each(pool => pool.OverShare, Reason("over_share"))),
            "{refusal}",
            "What a pool has turned away.");
        return meter;
    }

    private static KeyValuePair<string, object?> Reason(string reason) => new("penstock.reason", reason);

    private static IEnumerable<Measurement<long>> Each(Func<Pool, long> figure, params KeyValuePair<string, object?>[] tags) =>
        InFlight.Pools.Select(pool => new Measurement<long>(figure(pool), tags.Prepend(new("penstock.pool", pool.Name))));

    internal static string StateOf(Pool pool) =>
        pool.Used >= pool.Bound ? "full"
        : TimeProvider.System.GetUtcNow() - pool.LatestRefusal < Lately ? "refusing"
        : pool.Used >= pool.Bound * LowFraction ? "low"
        : "ok";
}
