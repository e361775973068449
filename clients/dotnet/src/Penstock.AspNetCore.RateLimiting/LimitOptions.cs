using System.ComponentModel;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>What becomes of a request while the server is unreachable or unavailable. No other error is an outage.</summary>
public enum OutageMode
{
    /// <summary>Let it pass uncounted.</summary>
    Allow,

    /// <summary>Count it in this process, from the state that the server last reported.</summary>
    Local,

    /// <summary>Answer 503.</summary>
    Deny,
}

/// <summary>How requests are charged to one policy.</summary>
public sealed partial class LimitOptions
{
    internal const long MaxCount = 1L << 53;

    private const int MaxLimits = 32;

    /// <summary>The limits themselves, charged all or none. If there are none, the policy is one that the server has.</summary>
    public IReadOnlyList<Limit> Limits { get; set; } = [];

    /// <summary>Lets a request pass without asking the server.</summary>
    public Func<HttpContext, bool>? Exempt { get; set; }

    /// <summary>What a request is charged on limits without a unit. Null and a cost of zero both mean 1.</summary>
    public Func<HttpContext, long>? Cost { get; set; }

    /// <summary>What a request is charged on limits with a unit. That may be an estimate, which <c>HttpContext.ReportUsage</c> corrects.</summary>
    public Func<HttpContext, IReadOnlyDictionary<string, long>?>? Units { get; set; }

    /// <summary>
    /// Maps a unit, or "" for the cost, to the response header or trailer with the true amount. While that is awaited, a client's
    /// hang-up reaches the handler a minute late.
    /// </summary>
    public IReadOnlyDictionary<string, string> UsageHeaders { get; set; } = new Dictionary<string, string>();

    /// <summary>
    /// If there are any, the only answers that count, such as 401 for a login. Each request is charged before it runs, so that
    /// parallel ones cannot overrun a limit, and refunded before any other answer is sent. One whose client leaves or whose
    /// handler throws before that stays charged.
    /// </summary>
    public IReadOnlyList<int> CountStatuses { get; set; } = [];

    /// <summary>Up to 128 bytes that make a repeated request count once. A client that can choose them can repeat them for free requests.</summary>
    public Func<HttpContext, string?>? ChargeId { get; set; }

    /// <summary>Whether to count and report, but let every request pass that a limit or an outage would have stopped.</summary>
    public bool DryRun { get; set; }

    /// <summary>What applies after <see cref="Timeout"/>. The default is to count locally.</summary>
    public OutageMode OnOutage { get; set; } = OutageMode.Local;

    /// <summary>
    /// What <see cref="OutageMode.Local"/> counts in each process, from zero, in place of the policy. A client that was
    /// spent or blocked stays refused.
    /// </summary>
    public IReadOnlyList<Limit> Fallback { get; set; } = [];

    /// <summary>Bounds each call to the server. The default is half a second.</summary>
    public TimeSpan Timeout { get; set; } = TimeSpan.FromMilliseconds(500);

    /// <summary>Whether to add X-RateLimit-Limit, -Remaining and -Reset.</summary>
    public bool LegacyHeaders { get; set; }

    /// <summary>Answers a request that is not allowed, in place of the problem. The status and headers are already set.</summary>
    public Func<HttpContext, LimitDecision, Task>? OnRefused { get; set; }

#pragma warning disable CA1822 // The binder sets only instance properties.
    /// <summary>For the configuration binder, which would drop a limit that it cannot read. Use <see cref="Limits"/>.</summary>
    [ConfigurationKeyName(nameof(Limits)), EditorBrowsable(EditorBrowsableState.Never)]
    public IConfigurationSection? LimitsSection { get => null; set => ThrowIfUnreadable(value); }

    /// <summary>The same for <see cref="Fallback"/>.</summary>
    [ConfigurationKeyName(nameof(Fallback)), EditorBrowsable(EditorBrowsableState.Never)]
    public IConfigurationSection? FallbackSection { get => null; set => ThrowIfUnreadable(value); }
#pragma warning restore CA1822

    internal static bool IsName(string? name) => name is not null && NamePattern().IsMatch(name);

    internal LimitOptions Copy() => (LimitOptions)MemberwiseClone();

    internal Checks Check(Checks checks)
    {
        checks.Timeout(Timeout)
            .That(Enum.IsDefined(OnOutage), "OnOutage must be Allow, Local or Deny.")
            .That(Fallback is not { Count: > 0 } || OnOutage == OutageMode.Local, "Fallback applies only when OnOutage is Local.")
            .That(UsageHeaders?.All(pair => (pair.Key.Length == 0 || IsName(pair.Key)) && HeaderRules.IsToken(pair.Value)) == true, "UsageHeaders must map units to header names.")
            .That(CountStatuses?.All(status => status is >= 200 and <= 599) == true, "CountStatuses may hold only HTTP statuses from 200 to 599.")
            .That(CountStatuses is not { Count: > 0 } || ChargeId is null, "CountStatuses cannot be used with a ChargeId, whose repeat would be refunded what it never paid.");
        Check(checks, Limits, nameof(Limits));
        Check(checks, Fallback, nameof(Fallback));
        return checks;
    }

    private static void ThrowIfUnreadable(IConfigurationSection? list) => list?.Get<Limit[]>(binder => binder.ErrorOnUnknownConfiguration = true);

    // The server would refuse these too, but only once a request has come, and as if that were at fault.
    private static void Check(Checks checks, IReadOnlyList<Limit>? limits, string property)
    {
        checks.That(limits is not null, $"{property} must not be null.")
            .That(limits?.DistinctBy(limit => limit.Name).Count() == limits?.Count, $"{property} must have different names.")
            .That(limits is not { Count: > MaxLimits }, $"{property} may have at most {MaxLimits} limits.");
        foreach (var limit in limits ?? [])
        {
            var fault = Fault(limit);
            checks.That(fault is null, $"The limit \"{limit.Name}\" {fault}.");
        }
    }

    private static string? Fault(Limit limit) => limit switch
    {
        _ when !IsName(limit.Name) || (limit.Unit is not (null or "") && !IsName(limit.Unit)) =>
            "needs a name, and any unit, of 1 to 64 letters, digits, dots, dashes or underscores",
        _ when !Enum.IsDefined(limit.Algorithm) || !Enum.IsDefined(limit.Per) || !Enum.IsDefined(limit.Calendar ?? default) =>
            "has an unknown algorithm, scope or calendar period",
        { Algorithm: LimitAlgorithm.Balance } => "is a balance, which only a policy of the server can have",
        { Allowance: < 1 or > MaxCount } or { Burst: < 0 or > MaxCount } => "needs an allowance, and any burst, from 1 to 2^53",
        { Burst: > 0, Algorithm: not LimitAlgorithm.TokenBucket } => "has a burst, which only a token bucket can have",
        { Unit.Length: > 0, Algorithm: LimitAlgorithm.Concurrency } => "has a unit, but concurrency counts requests",
        { Calendar: not null, Algorithm: not LimitAlgorithm.FixedWindow } or { Calendar: not null, Period.Ticks: not 0 } =>
            "follows the calendar, so it must be a fixed window with no other period",
        { Calendar: null, TimeZone.Length: > 0 } => "has a time zone but no calendar period",
        { TimeZone: { Length: > 0 } zone } when !TimeZoneInfo.TryFindSystemTimeZoneById(zone, out _) => "has an unknown time zone",
        { Calendar: null, Period.TotalDays: <= 0 or > 36_500 } => "needs a period above zero and of at most 100 years",
        { Penalty.TotalDays: < 0 or > 36_500 } => "needs any penalty to be above zero and at most 100 years",
        _ => null,
    };

    [GeneratedRegex(@"\A[A-Za-z0-9._-]{1,64}\z")]
    private static partial Regex NamePattern();
}

/// <summary>The application's policies.</summary>
public sealed class PenstockLimitsOptions
{
    private readonly Dictionary<string, Action<LimitOptions>> _policies = [];

    /// <summary>The policy for every request whose endpoint names none, and is not exempted with <c>DisableLimits</c>.</summary>
    public string? DefaultPolicy { get; set; }

    /// <summary>The options that every policy starts from.</summary>
    public LimitOptions Defaults { get; } = new();

    /// <summary>The policies of the configuration, whose keys have no case.</summary>
    internal Dictionary<string, IConfigurationSection> Configured { get; } = new(StringComparer.OrdinalIgnoreCase);

    internal IEnumerable<string> Names => _policies.Keys.Union(Configured.Keys).Union(DefaultPolicy is null ? [] : [DefaultPolicy]);

    /// <summary>Defines a policy inline or, with no limits, names one of the server. Every process that gives it the same name shares its counters.</summary>
    public PenstockLimitsOptions AddPolicy(string name, params Limit[] limits) => AddPolicy(name, options => options.Limits = limits);

    /// <summary>Sets the options of a policy, inline or on the server, wherever it is named.</summary>
    public PenstockLimitsOptions AddPolicy(string name, Action<LimitOptions> configure)
    {
        ArgumentNullException.ThrowIfNull(configure);
        _policies[name] = _policies.GetValueOrDefault(name) + configure;
        return this;
    }

    internal bool Defines(string policy) => _policies.ContainsKey(policy) || Configured.ContainsKey(policy) || policy == DefaultPolicy;

    internal LimitOptions For(string policy)
    {
        var options = Defaults.Copy();
        if (Configured.TryGetValue(policy, out var section))
        {
            ConfiguredPolicies.Bind(section, options);
        }
        _policies.GetValueOrDefault(policy)?.Invoke(options);
        return options;
    }

    internal ValidateOptionsResult Validate()
    {
        var checks = Defaults.Check(new Checks());
        foreach (var policy in Names)
        {
            Check(checks, policy, For(policy));
        }
        return checks.Result;
    }

    internal static Checks Check(Checks checks, string policy, LimitOptions options) => options.Check(new Checks()).Failures
        .Aggregate(checks, (all, failure) => all.That(false, $"Policy {policy}: {failure}"))
        .That(LimitOptions.IsName(policy), $"The policy \"{policy}\" needs a name of 1 to 64 letters, digits, dots, dashes or underscores.");
}
