using System.Collections.Concurrent;

namespace Penstock;

/// <summary>The limits that the server last reported for each tenant: all that a process knows of a policy kept there.</summary>
internal sealed class SeenLimits
{
    private const int MaxTenants = 10_000;

    private readonly ConcurrentDictionary<(string Policy, string? Tenant), IReadOnlyList<LimitStatus>> _seen = new();
    private int _count;

    public void Note(LimitSubject subject, IReadOnlyList<LimitStatus> latest)
    {
        var key = (subject.Policy, subject.Tenant);
        if (!_seen.TryGetValue(key, out var known) && Interlocked.Increment(ref _count) > MaxTenants)
        {
            _seen.Clear(); // active tenants are back with their next request
            _count = 1;
        }
        if (known?.Count != latest.Count || !known.Zip(latest, Covers).All(covers => covers))
        {
            _seen[key] = latest;
        }
    }

    // A status does not say who shares a limit, so each caller gets its own: better too many than a wrong refusal.
    public IReadOnlyList<Limit> Of(LimitSubject subject) =>
        [.. _seen.GetValueOrDefault((subject.Policy, subject.Tenant), []).Select(s => new Limit(s.Name, s.Algorithm, s.Allowance, s.Period)
        {
            Unit = s.Unit,
            Per = LimitScope.Caller,
            Burst = s.Algorithm == LimitAlgorithm.TokenBucket ? Math.Max(s.Allowance, s.Remaining + 1) : 0,
        })];

    // Nor does it give a bucket's burst, so the most that was ever seen remaining stands in for that.
    private static bool Covers(LimitStatus known, LimitStatus latest) =>
        (known.Name, known.Algorithm, known.Allowance, known.Period, known.Unit)
            == (latest.Name, latest.Algorithm, latest.Allowance, latest.Period, latest.Unit)
        && known.Remaining >= latest.Remaining;
}
