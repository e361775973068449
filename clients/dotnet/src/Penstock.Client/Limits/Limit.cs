namespace Penstock;

/// <summary>The way a limit counts.</summary>
public enum LimitAlgorithm
{
    /// <summary>A count that starts again each period.</summary>
    FixedWindow,

    /// <summary>This period's count plus the last one's, fading.</summary>
    SlidingWindow,

    /// <summary>A bucket that refills continuously, up to the burst.</summary>
    TokenBucket,

    /// <summary>Requests in flight, each holding a permit.</summary>
    Concurrency,

    /// <summary>What credits have added, less what was charged. Only a policy of the server can have one.</summary>
    Balance,
}

/// <summary>Who shares the allowance of a limit.</summary>
public enum LimitScope
{
    /// <summary>Each tenant has its own.</summary>
    Tenant,

    /// <summary>Each caller within a tenant has its own.</summary>
    Caller,

    /// <summary>Everyone shares one.</summary>
    All,

    /// <summary>Each client address has its own, whatever its tenant and caller.</summary>
    Address,
}

/// <summary>A period that follows the calendar of a time zone.</summary>
public enum CalendarPeriod
{
    /// <summary>From midnight.</summary>
    Day,

    /// <summary>From Monday.</summary>
    Week,

    /// <summary>From the tenant's billing day, or the first.</summary>
    Month,
}

/// <summary>One allowance, for a policy that is given inline rather than kept on the server.</summary>
/// <param name="Name">Identifies the counters within the policy: 1 to 64 letters, digits, dots, dashes or underscores.</param>
/// <param name="Algorithm">The way it counts.</param>
/// <param name="Allowance">How much it admits per period, from 1 to 2^53.</param>
/// <param name="Period">The window, the time in which a bucket regains its allowance, or how long a permit lasts unless renewed.</param>
public sealed record Limit(string Name, LimitAlgorithm Algorithm, long Allowance, TimeSpan Period = default)
{
    /// <summary>In place of <see cref="Period"/>, for a fixed window.</summary>
    public CalendarPeriod? Calendar { get; init; }

    /// <summary>The IANA zone of <see cref="Calendar"/>. The default is UTC.</summary>
    public string? TimeZone { get; init; }

    /// <summary>The size of a token bucket. Zero means <see cref="Allowance"/>.</summary>
    public long Burst { get; init; }

    /// <summary>Who shares the allowance. The default is each tenant.</summary>
    public LimitScope Per { get; init; }

    /// <summary>What is counted, when that is not requests. The limit is then charged from <see cref="Charge.Units"/>.</summary>
    public string? Unit { get; init; }

    /// <summary>How long the limit stays closed from the first check that it refuses. Further refusals do not prolong that, and a reset lifts it.</summary>
    public TimeSpan Penalty { get; init; }

    /// <summary>Whether a charge is on disk before the reply, not within a second.</summary>
    public bool Durable { get; init; }

    /// <summary>Whether to count and report, but never refuse.</summary>
    public bool DryRun { get; init; }

    /// <summary>Admits <paramref name="allowance"/> in each window.</summary>
    public static Limit FixedWindow(string name, long allowance, TimeSpan period) => new(name, LimitAlgorithm.FixedWindow, allowance, period);

    /// <summary>Admits <paramref name="allowance"/> in each day, week or month.</summary>
    public static Limit FixedWindow(string name, long allowance, CalendarPeriod period) =>
        new(name, LimitAlgorithm.FixedWindow, allowance) { Calendar = period };

    /// <summary>Admits about <paramref name="allowance"/> in any stretch of one period.</summary>
    public static Limit SlidingWindow(string name, long allowance, TimeSpan period) => new(name, LimitAlgorithm.SlidingWindow, allowance, period);

    /// <summary>Regains <paramref name="allowance"/> per period, and holds up to <paramref name="burst"/>.</summary>
    public static Limit TokenBucket(string name, long allowance, TimeSpan period, long burst = 0) =>
        new(name, LimitAlgorithm.TokenBucket, allowance, period) { Burst = burst };

    /// <summary>Admits <paramref name="allowance"/> at a time. The permit of a holder that dies expires after 30 seconds.</summary>
    public static Limit Concurrency(string name, long allowance) => new(name, LimitAlgorithm.Concurrency, allowance, TimeSpan.FromSeconds(30));
}

/// <summary>Whose allowance is meant.</summary>
/// <param name="Policy">A policy of the server. With <see cref="Limits"/>, it only names the counters.</param>
/// <param name="Tenant">The customer of your API.</param>
/// <param name="Caller">The user or key within the tenant.</param>
public readonly record struct LimitSubject(string Policy, string? Tenant = null, string? Caller = null)
{
    /// <summary>For limits per address, and in place of a missing tenant or caller.</summary>
    public string? Address { get; init; }

    /// <summary>The limits themselves, for an inline policy.</summary>
    public IReadOnlyList<Limit>? Limits { get; init; }
}

/// <summary>What one request costs. The default is one request.</summary>
/// <param name="Cost">Charged to limits without a unit. In a check zero means 1.</param>
public readonly record struct Charge(long Cost)
{
    /// <summary>Charged to the limits that count each unit.</summary>
    public IReadOnlyDictionary<string, long>? Units { get; init; }

    /// <summary>Up to 128 bytes that make a repeat of an admitted charge count once. Only such a charge is ever resent.</summary>
    public string? Id { get; init; }

    /// <summary>How long <see cref="Id"/> is remembered, up to a day. Zero means the longest period of the limits, but at least a minute.</summary>
    public TimeSpan IdTtl { get; init; }

    /// <summary>Lets a request pass that would be refused, as <see cref="LimitOutcome.WouldRefuse"/>.</summary>
    public bool DryRun { get; init; }

    /// <summary>
    /// How long a check may wait for room. Waiters are served in order, and before checks that do not wait. One that cannot be
    /// served in time is refused at once, and one that is cancelled spends nothing.
    /// </summary>
    public TimeSpan Wait { get; init; }

    /// <summary>Makes a correction close the subject's limits for that long, up to a day, to every check and waiter. It never shortens an earlier pause.</summary>
    public TimeSpan Pause { get; init; }

    /// <summary>Further policies that a check charges in the same step, all or none. Each may be named once, and there may be 16 in all.</summary>
    public IReadOnlyList<LimitCheck>? Also { get; init; }

    /// <summary>
    /// Set to the <see cref="LimitDecision.At"/> of a check, makes a correction take that charge back. It refunds only the limits
    /// in which the charge still counts, and lifts a penalty that the charge helped to bring about.
    /// </summary>
    public long Undo { get; init; }

    /// <summary>Set to the <see cref="LimitDecision.At"/> of a check, makes a correction go to that day of the policy's meter. The default is <see cref="Undo"/>, or else today.</summary>
    public long At { get; init; }

    /// <summary>Makes a correction change the policy's meter, and no limit.</summary>
    public bool MeterOnly { get; init; }

    /// <summary>
    /// Makes a correction the report of requests that passed without a check, at that time. It goes only to the meter, the balances
    /// and the limits of a day or longer that are not counted by address, and not at all if a check with its <see cref="Id"/> was admitted.
    /// </summary>
    public DateTimeOffset? Admitted { get; init; }

    /// <summary>
    /// Nothing vouches for the tenant and caller. Such a check keeps no totals until its subject comes back. Such a correction,
    /// which is for a request that was answered 401, goes only to their quotas.
    /// </summary>
    public bool Unverified { get; init; }

    /// <summary>
    /// Makes a correction change no count. It says that its amounts were charged for a request that failed, perhaps before authentication.
    /// A quota that holds nothing else, of a tenant outside the catalog, ends after an idle hour. Its ID and time are the check's.
    /// </summary>
    public bool Doubted { get; init; }

    /// <summary>An API key vouches for the tenant and caller, so a server that is short of room keeps their counters.</summary>
    public bool Verified { get; init; }

    /// <summary>The correction that takes this charge back.</summary>
    internal Charge Refund(LimitDecision decision) => new(-Math.Max(Cost, 1)) { Units = Units?.ToDictionary(unit => unit.Key, unit => -unit.Value), Undo = decision.At };
}

/// <summary>One further policy in <see cref="Charge.Also"/>.</summary>
/// <param name="Subject">Without a tenant, caller and address, it takes those of the first policy.</param>
/// <param name="Charge">What the request costs in this policy.</param>
public sealed record LimitCheck(LimitSubject Subject, Charge Charge = default);
