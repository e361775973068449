namespace Penstock;

/// <summary>Why a request was allowed or not.</summary>
public enum LimitOutcome
{
    /// <summary>Every limit had room, and was charged.</summary>
    Allowed,

    /// <summary>Allowed: the tenant is not counted.</summary>
    Exempt,

    /// <summary>Allowed only because of a dry run.</summary>
    WouldRefuse,

    /// <summary>A limit is used up. Nothing was charged.</summary>
    Refused,

    /// <summary>The tenant is shut out, and waiting will not help.</summary>
    Blocked,

    /// <summary>The tenant's plan or an override sets a limit to 0, and waiting will not help.</summary>
    NotInPlan,

    /// <summary>A balance is too low, and only a credit will help.</summary>
    OutOfCredit,
}

/// <summary>The answer to a check. Its own figures are those of the tightest limit.</summary>
/// <param name="Outcome">Why the request was allowed or not.</param>
/// <param name="Remaining">What is left after this charge.</param>
/// <param name="RetryAfter">When refused, the least wait after which the same charge passes.</param>
/// <param name="Reset">The time until the allowance is whole again.</param>
/// <param name="Limits">Each limit, in the policy's order.</param>
public sealed record LimitDecision(LimitOutcome Outcome, long Remaining, TimeSpan RetryAfter, TimeSpan Reset, IReadOnlyList<LimitStatus> Limits)
{
    /// <summary>Whether the request may go on.</summary>
    public bool IsAllowed => Outcome is LimitOutcome.Allowed or LimitOutcome.Exempt or LimitOutcome.WouldRefuse;

    /// <summary>The permit that the request holds in concurrency limits, to be released; or zero.</summary>
    public long Permit { get; init; }

    /// <summary>How long <see cref="Permit"/> lasts unless renewed.</summary>
    public TimeSpan PermitTtl { get; init; }

    /// <summary>When it was made, in milliseconds on the server's own clock, for <see cref="Charge.Undo"/>.</summary>
    public long At { get; init; }

    /// <summary>Whether the policy, or the whole server, is in a dry run.</summary>
    public bool DryRun { get; init; }

    /// <summary>Whether a plan, an override or a billing day makes <see cref="Limits"/> differ from the policy's.</summary>
    public bool Tailored { get; init; }

    /// <summary>Whether the policy has a meter.</summary>
    public bool Metered { get; init; }

    /// <summary>
    /// The decision of each policy, in order, if the charge had <see cref="Charge.Also"/>. <see cref="Limits"/> then lists the
    /// limits of them all, and only the parts have permits. A part that had room for a request which another stopped is
    /// refused, with no limit exceeded.
    /// </summary>
    public IReadOnlyList<LimitDecision> Parts { get; init; } = [];

    // When only dry-run limits are exceeded, the request is charged all the same.
    internal bool WasCharged => IsAllowed && Limits.Count > 0 && Limits.All(limit => !limit.Exceeded || limit.DryRun);

    internal bool WasPaid => WasCharged && Limits.Any(limit => limit.Algorithm == LimitAlgorithm.Balance && !limit.Exceeded);
}

/// <summary>The state of one limit after a check.</summary>
/// <param name="Name">The name of the limit.</param>
/// <param name="Algorithm">The way it counts.</param>
/// <param name="Allowance">How much it admits per period, with the tenant's plan and overrides applied, so perhaps 0. For a balance, the sum of its credits.</param>
/// <param name="Period">Its period; for a calendar limit, the length of the current one.</param>
/// <param name="Unit">What it counts; empty for requests.</param>
/// <param name="Remaining">What is left.</param>
/// <param name="RetryAfter">When exceeded, the least wait after which it has room.</param>
/// <param name="Reset">The time until it is whole again.</param>
/// <param name="Exceeded">Whether it had no room for the charge.</param>
public readonly record struct LimitStatus(
    string Name,
    LimitAlgorithm Algorithm,
    long Allowance,
    TimeSpan Period,
    string Unit,
    long Remaining,
    TimeSpan RetryAfter,
    TimeSpan Reset,
    bool Exceeded)
{
    /// <summary>The size of a token bucket.</summary>
    public long Burst { get; init; }

    /// <summary>Who shares the allowance.</summary>
    public LimitScope Per { get; init; }

    /// <summary>Whether this limit never refuses.</summary>
    public bool DryRun { get; init; }

    /// <summary>How long the limit stays closed once it is exceeded.</summary>
    public TimeSpan Penalty { get; init; }

    /// <summary>How long a penalty still keeps it closed.</summary>
    public TimeSpan PenaltyLeft { get; init; }

    /// <summary>In a <see cref="PolicyUsage"/>, how much is spent. It is above the allowance when in debt.</summary>
    public long Used { get; init; }

    /// <summary>Whether a plan or an override has lifted the limit, which then counts but never refuses.</summary>
    public bool IsUnlimited => Allowance == Unlimited;

    internal const long Unlimited = 1L << 62;
}

/// <summary>Where a subject stands.</summary>
/// <param name="Plan">The tenant's plan, or empty.</param>
/// <param name="Blocked">Whether the tenant is shut out.</param>
/// <param name="Exempt">Whether the tenant is not counted.</param>
/// <param name="Limits">Each limit, in the policy's order.</param>
public sealed record PolicyUsage(string Plan, bool Blocked, bool Exempt, IReadOnlyList<LimitStatus> Limits)
{
    /// <summary>What the policy's meter has recorded for the tenant, in the last month and this one.</summary>
    public IReadOnlyList<MeterRow> Metered { get; init; } = [];
}
