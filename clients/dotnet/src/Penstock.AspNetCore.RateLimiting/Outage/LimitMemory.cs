using System.Runtime.CompilerServices;
using System.Security.Cryptography;
using System.Text;

namespace Penstock;

/// <summary>What one server last reported, from which an outage is counted on. It forgets the spent and the blocked last.</summary>
internal sealed class LimitMemory
{
    private static readonly ConditionalWeakTable<PenstockClient, LimitMemory> Shared = [];

    private readonly TimeProvider _time;
    private readonly long _started;
    private readonly BoundedTable<string, LimitOutcome> _standings = new(standing => standing == LimitOutcome.Blocked ? 1 : 0);
    private readonly BoundedTable<TermsKey, Terms> _terms = new(_ => 0);
    private readonly BoundedTable<CounterKey, (Counter Counter, long Noted)> _counters;

    // Makes an update of several counters atomic.
    private readonly Lock _gate = new();
    private long _permit;

    public LimitMemory(TimeProvider time) =>
        (_time, _started, _counters) = (time, time.GetTimestamp(), new(kept => kept.Counter.Fullness(Now)));

    // The server, too, keeps inline limits apart.
    private enum Family
    {
        Named,
        Inline,
        Fallback,
    }

    /// <summary>Milliseconds that never run backwards, and are never zero, which would mean no <see cref="Charge.Undo"/>.</summary>
    public long Now => 1 + (long)_time.GetElapsedTime(_started).TotalMilliseconds;

    /// <summary>Gets the memory that all users of a client share.</summary>
    public static LimitMemory Of(PenstockClient client) => Shared.GetValue(client, static client => new LimitMemory(client.Time));

    /// <summary>Keeps what the server has decided in a call that began at <paramref name="asked"/>.</summary>
    public void Note(LimitSubject subject, LimitDecision decision, long asked)
    {
        var (policy, now) = (new TermsKey(subject.Policy, FamilyOf(subject), ""), Now);
        Learn(policy, Short(subject.Tenant), decision);
        for (var i = 0; i < decision.Limits.Count; i++)
        {
            // The permits of others are gone or renewed without our knowing, and a limit of 0 shows nothing of its counter.
            if (decision.Limits[i] is { Algorithm: not (LimitAlgorithm.Concurrency or LimitAlgorithm.Balance), Allowance: > 0 } status)
            {
                // Of two calls that overlapped, the one that saw more in use came later.
                _counters.Update(
                    CounterKey.Of(subject, policy.Family, status.Name, status.Per),
                    (Counter: Counter.Resume(status, now), Noted: now, Asked: asked),
                    static (kept, latest) => kept.Noted <= latest.Asked || latest.Counter.InUse >= kept.Counter.InUse || latest.Counter.PenaltyLeft > 0
                        ? (latest.Counter, latest.Noted)
                        : kept);
            }
        }
    }

    /// <summary>Finds the subject's counters, with its limits from the best source that has them.</summary>
    public Tally TallyOf(LimitSubject subject)
    {
        var key = new TermsKey(subject.Policy, FamilyOf(subject), "");
        var policy = _terms.Get(key);
        var limits = key.Family == Family.Inline ? subject.Limits! : (_terms.Get(key with { Tenant = Short(subject.Tenant) }) ?? policy)?.Limits ?? [];
        return new Tally(this, subject, [.. limits.Where(limit => limit.Algorithm != LimitAlgorithm.Balance)], policy?.DryRun == true);
    }

    /// <summary>Whether a request would spend a balance. No mode lets that pass in an outage: every instance would spend the same money.</summary>
    public bool NeedsServer(LimitSubject subject) =>
        _terms.Get(new TermsKey(subject.Policy, FamilyOf(subject), "")) is { DryRun: false } policy
        && Array.Exists(policy.Limits, limit => limit is { Algorithm: LimitAlgorithm.Balance, DryRun: false })
        && _standings.Get(Short(subject.Tenant)) != LimitOutcome.Exempt;

    /// <summary>Charges all the tallies or none. Without <paramref name="keep"/> it only decides.</summary>
    public LimitDecision[] Decide((Tally Tally, Charge Charge)[] checks, bool keep = true)
    {
        lock (_gate)
        {
            // Counting down keeps these permits apart from those of the server.
            var questions = Array.ConvertAll(checks, check =>
                new Question(Load(check.Tally), check.Charge, _standings.Get(Short(check.Tally.Subject.Tenant)), check.Tally.DryRun, --_permit));
            var decisions = PolicyRules.Decide(questions);
            for (var i = 0; keep && i < checks.Length; i++)
            {
                Keep(checks[i].Tally, questions[i].Meters);
            }
            return decisions;
        }
    }

    /// <summary>Runs a change on the counters of a tally, and keeps those that it leaves dirty.</summary>
    public void Update(Tally tally, Action<Meter[]> change)
    {
        lock (_gate)
        {
            var meters = Load(tally);
            change(meters);
            Keep(tally, meters);
        }
    }

    private Meter[] Load(Tally tally)
    {
        var (now, wallClock) = (Now, _time.GetUtcNow());
        return [.. tally.Limits.Select(limit =>
        {
            var counter = _counters.Get(KeyOf(tally, limit)).Counter;
            counter.Advance(Rule.Of(limit, wallClock), now);
            return new Meter(limit, counter);
        })];
    }

    private void Keep(Tally tally, Meter[] meters)
    {
        foreach (var meter in meters.Where(meter => meter.Dirty))
        {
            _counters.Set(KeyOf(tally, meter.Limit), (meter.Counter, 0));
        }
    }

    private static CounterKey KeyOf(Tally tally, Limit limit) =>
        CounterKey.Of(tally.Subject, tally.IsFallback ? Family.Fallback : FamilyOf(tally.Subject), limit.Name, limit.Per);

    private static Family FamilyOf(LimitSubject subject) => subject.Limits is { Count: > 0 } ? Family.Inline : Family.Named;

    // A long name must take no more room than a short one.
    private static string Short(string? name) => name is { Length: >= 64 } ? Convert.ToHexString(SHA256.HashData(Encoding.UTF8.GetBytes(name))) : name ?? "";

    private void Learn(TermsKey policy, string tenant, LimitDecision decision)
    {
        if (tenant.Length > 0 && decision.Limits.Count == 0)
        {
            // A dry run reports a block as WouldRefuse.
            _standings.Set(tenant, decision.Outcome == LimitOutcome.Exempt ? LimitOutcome.Exempt : LimitOutcome.Blocked);
        }
        else if (tenant.Length > 0)
        {
            _standings.Remove(tenant);
            if (decision.Tailored)
            {
                _terms.Update(policy with { Tenant = tenant }, decision, Terms.Updated);
            }
            else
            {
                _terms.Remove(policy with { Tenant = tenant });
            }
        }

        // A tenant's own terms stand in for the policy's only for want of better, and a limit of 0 never does.
        _terms.Update(policy, decision, static (known, decision) =>
            decision.Tailored && decision.Limits.Any(limit => limit is { Allowance: 0, Algorithm: not LimitAlgorithm.Balance }) ? (known ?? new Terms([], false)) with { DryRun = decision.DryRun }
            : known is not { Limits.Length: > 0 } || decision is { Tailored: false, Limits.Count: > 0 } ? Terms.Updated(known, decision)
            : known.DryRun == decision.DryRun ? known
            : known with { DryRun = decision.DryRun });
    }

    private readonly record struct TermsKey(string Policy, Family Family, string Tenant);

    /// <summary>Tells counters apart as the keys of the server do.</summary>
    private readonly record struct CounterKey(string Policy, Family Family, string Limit, LimitScope Per, string Tenant, string Caller, string Address)
    {
        public static CounterKey Of(LimitSubject subject, Family family, string limit, LimitScope per)
        {
            var tenant = per is LimitScope.All or LimitScope.Address ? "" : Short(subject.Tenant);
            var caller = per == LimitScope.Caller ? Short(subject.Caller) : "";
            var nameless = per != LimitScope.All && (per == LimitScope.Caller ? caller : tenant).Length == 0;
            return new(subject.Policy, family, limit, per, tenant, caller, nameless ? Short(subject.Address) : "");
        }
    }

    /// <summary>A policy as the server reported it.</summary>
    private sealed record Terms(Limit[] Limits, bool DryRun)
    {
        public static Terms Updated(Terms? known, LimitDecision decision)
        {
            var same = known?.DryRun == decision.DryRun && known.Limits.Length == decision.Limits.Count;
            for (var i = 0; same && i < decision.Limits.Count; i++)
            {
                var (a, b) = (known!.Limits[i], decision.Limits[i]);
                same = (a.Name, a.Algorithm, a.Allowance, a.Period, a.Burst, a.Per, a.Unit, a.Penalty, a.DryRun)
                    == (b.Name, b.Algorithm, b.Allowance, b.Period, b.Burst, b.Per, b.Unit, b.Penalty, b.DryRun);
            }
            return same ? known! : new([.. decision.Limits.Select(LimitOf)], decision.DryRun);
        }

        private static Limit LimitOf(LimitStatus s) =>
            new(s.Name, s.Algorithm, s.Allowance, s.Period) { Burst = s.Burst, Per = s.Per, Unit = s.Unit, Penalty = s.Penalty, DryRun = s.DryRun };
    }
}
