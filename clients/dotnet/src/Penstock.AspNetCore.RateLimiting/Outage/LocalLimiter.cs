namespace Penstock;

/// <summary>Stands in for the server in an outage. It takes only inline limits, and ignores charge IDs.</summary>
internal sealed class LocalLimiter(TimeProvider time)
{
    private const int MaxCounters = 100_000;
    private const double SweepEvery = 1000;

    private readonly long _started = time.GetTimestamp();

    // Guards the fields below and every counter.
    private readonly Lock _gate = new();
    private readonly Dictionary<CounterKey, LocalCounter> _counters = [];
    private double _sweptAt;

    public LimitDecision Check(LimitSubject subject, Charge charge)
    {
        charge = charge with { Cost = charge.Cost == 0 ? 1 : charge.Cost };
        lock (_gate)
        {
            var counters = CountersOf(subject);
            var waits = Array.ConvertAll(counters, counter => counter.WaitFor(Math.Max(Admissible(counter, charge), 1)));
            var refused = counters.Where((counter, i) => waits[i] > TimeSpan.Zero && !counter.Limit.DryRun).Any();
            if (!refused)
            {
                Array.ForEach(counters, counter => counter.Add(Amount(counter.Limit, charge)));
            }

            var outcome = refused && !charge.DryRun ? LimitOutcome.Refused
                : waits.Max() > TimeSpan.Zero ? LimitOutcome.WouldRefuse
                : LimitOutcome.Allowed;
            var limits = counters.Select((c, i) => c.Status(c.Limit.DryRun && outcome == LimitOutcome.Refused ? TimeSpan.Zero : waits[i])).ToArray();
            var tightest = limits.MinBy(limit => limit.Remaining);
            var retryAfter = outcome == LimitOutcome.Refused ? limits.Max(limit => limit.RetryAfter) : TimeSpan.Zero;
            return new LimitDecision(outcome, tightest.Remaining, retryAfter, tightest.Reset, limits)
            {
                // A local permit needs neither an identity nor a lifetime: it ends with its request or its process.
                Permit = !refused && counters.Any(counter => counter.Limit.Algorithm == LimitAlgorithm.Concurrency) ? 1 : 0,
            };
        }
    }

    public void Adjust(LimitSubject subject, Charge delta) =>
        Add(subject, limit => limit.Algorithm == LimitAlgorithm.Concurrency ? 0 : Amount(limit, delta));

    public void ReleasePermit(LimitSubject subject) => Add(subject, limit => limit.Algorithm == LimitAlgorithm.Concurrency ? -1 : 0);

    private static long Amount(Limit limit, Charge charge) =>
        limit.Algorithm == LimitAlgorithm.Concurrency ? 1
        : string.IsNullOrEmpty(limit.Unit) ? charge.Cost
        : charge.Units?.GetValueOrDefault(limit.Unit) ?? 0;

    private static long Admissible(LocalCounter counter, Charge charge) =>
        Amount(counter.Limit, charge) is >= 0 and var amount && amount <= counter.Capacity
            ? amount
            : throw new PenstockException(PenstockError.Invalid, $"The cost is negative or more than limit {counter.Limit.Name} could ever admit.");

    private void Add(LimitSubject subject, Func<Limit, long> amount)
    {
        lock (_gate)
        {
            Array.ForEach(CountersOf(subject, mayRefuse: false), counter => counter.Add(amount(counter.Limit)));
        }
    }

    private LocalCounter[] CountersOf(LimitSubject subject, bool mayRefuse = true)
    {
        var (now, wallClock) = (Math.Floor(time.GetElapsedTime(_started).TotalMilliseconds), time.GetUtcNow());
        Sweep(now, wallClock);
        return [.. subject.Limits!.Select(limit =>
        {
            var key = CounterKey.Of(subject, limit);
            if (!_counters.TryGetValue(key, out var counter))
            {
                // Evicting a counter would refill someone's allowance.
                _counters[key] = counter = _counters.Count < MaxCounters || !mayRefuse
                    ? new LocalCounter(limit, now)
                    : throw new PenstockException(PenstockError.Full, "There is no room for more local counters.");
            }
            counter.Limit = limit;
            counter.Advance(now, wallClock);
            return counter;
        })];
    }

    private void Sweep(double now, DateTimeOffset wallClock)
    {
        if (now - _sweptAt < SweepEvery)
        {
            return;
        }
        _sweptAt = now;
        foreach (var (key, counter) in _counters)
        {
            counter.Advance(now, wallClock);
            if (counter.IsIdle)
            {
                _counters.Remove(key);
            }
        }
    }

    private readonly record struct CounterKey(string Policy, string Limit, LimitAlgorithm Algorithm, string Tenant, string Caller, string? Address)
    {
        public static CounterKey Of(LimitSubject subject, Limit limit)
        {
            var tenant = limit.Per == LimitScope.All ? "" : subject.Tenant ?? "";
            var caller = limit.Per == LimitScope.Caller ? subject.Caller ?? "" : "";
            var nameless = limit.Per != LimitScope.All && (limit.Per == LimitScope.Caller ? caller : tenant).Length == 0;
            return new(subject.Policy, limit.Name, limit.Algorithm, tenant, caller, nameless ? subject.Address : null);
        }
    }
}
