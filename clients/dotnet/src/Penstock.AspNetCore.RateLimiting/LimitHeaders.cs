using System.Globalization;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Puts a decision into HTTP.</summary>
internal static class LimitHeaders
{
    private const long MaxInteger = 999_999_999_999_999; // of a structured field

    /// <summary>Adds the decision's limits to the headers, after those of an earlier policy.</summary>
    public static void Add(IHeaderDictionary headers, LimitDecision decision, bool legacy)
    {
        if (decision.Limits.Count == 0)
        {
            return;
        }
        var (state, policy) = (headers.Joined("RateLimit"), headers.Joined("RateLimit-Policy"));
        for (var i = 0; i < decision.Limits.Count; i++)
        {
            (state, policy) = (Append(state, State(decision.Limits[i])), Append(policy, Policy(decision.Limits[i])));
        }
        (headers["RateLimit"], headers["RateLimit-Policy"]) = (state, policy);
        if (legacy)
        {
            SetLegacy(headers, Tightest(decision));
        }
    }

    /// <summary>Gets the limit that refused or would have; of several, the slowest to recover.</summary>
    public static string? Refuser(LimitDecision decision) =>
        decision.Outcome is LimitOutcome.Refused or LimitOutcome.WouldRefuse && decision.Limits.Count > 0 ? Tightest(decision).Name : null;

    public static Problem Refusal(LimitDecision decision)
    {
        if (decision.Outcome == LimitOutcome.Blocked)
        {
            return Problem.Blocked.Saying("Waiting will not help. Ask the operator of this service.");
        }
        var violated = decision.Limits.Where(limit => limit.Exceeded).Select(limit => limit.Name).ToList();
        var seconds = Math.Max(Problem.Seconds(decision.RetryAfter), 1);
        return Problem.LimitExceeded with
        {
            Detail = $"Refused by {string.Join(" and ", violated)}. Try again in {seconds} s.",
            RetryAfter = TimeSpan.FromSeconds(seconds),
            Extensions = json =>
            {
                json.WriteString("limit", Refuser(decision));
                json.WriteStartArray("violated-policies");
                violated.ForEach(json.WriteStringValue);
                json.WriteEndArray();
            },
        };
    }

    private static string Append(string list, string member) => list.Length == 0 ? member : $"{list}, {member}";

    // Names and units need no escapes, as they have no quotes.
    private static string State(LimitStatus limit) => limit.Algorithm == LimitAlgorithm.Concurrency
        ? $"\"{limit.Name}\";r={Math.Min(limit.Remaining, MaxInteger)}"
        : $"\"{limit.Name}\";r={Math.Min(limit.Remaining, MaxInteger)};t={Recovery(limit)}";

    private static string Policy(LimitStatus limit)
    {
        var concurrent = limit.Algorithm == LimitAlgorithm.Concurrency;
        var unit = concurrent ? ";qu=\"concurrent-requests\"" : limit.Unit.Length > 0 ? $";qu=\"{limit.Unit}\"" : "";
        var quota = Math.Min(limit.Allowance, MaxInteger);

        // The window has no fractions, and a rounded one would be false.
        return concurrent || limit.Period.Ticks % TimeSpan.TicksPerSecond != 0
            ? $"\"{limit.Name}\";q={quota}{unit}"
            : $"\"{limit.Name}\";q={quota}{unit};w={Problem.Seconds(limit.Period)}";
    }

    // The time until the limit is whole again or, if it refused, until the same request passes: never later than Retry-After.
    private static long Recovery(LimitStatus limit) => Problem.Seconds(limit.Exceeded ? limit.RetryAfter : limit.Reset);

    private static LimitStatus Tightest(LimitDecision decision) => decision.Limits.Any(limit => limit.Exceeded)
        ? decision.Limits.Where(limit => limit.Exceeded).MaxBy(limit => limit.RetryAfter)
        : decision.Limits.MinBy(limit => limit.Remaining);

    private static void SetLegacy(IHeaderDictionary headers, LimitStatus limit)
    {
        if (!limit.Exceeded && long.TryParse(headers["X-RateLimit-Remaining"], CultureInfo.InvariantCulture, out var earlier) && earlier < limit.Remaining)
        {
            return;
        }
        headers["X-RateLimit-Limit"] = limit.Allowance.ToString(CultureInfo.InvariantCulture);
        headers["X-RateLimit-Remaining"] = limit.Remaining.ToString(CultureInfo.InvariantCulture);
        headers["X-RateLimit-Reset"] = Recovery(limit).ToString(CultureInfo.InvariantCulture);
    }
}
