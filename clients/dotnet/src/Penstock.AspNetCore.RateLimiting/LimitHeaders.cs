using System.Globalization;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Puts a decision into HTTP.</summary>
internal static partial class LimitHeaders
{
    private const long MaxInteger = 999_999_999_999_999; // of a structured field

    private static readonly string[] Names = ["RateLimit", "RateLimit-Policy"];

    /// <summary>Adds the decision's limits to the headers, after any from further out. Of two with one name, the one with less left stands, and one that is unlimited is left out.</summary>
    public static void Add(IHeaderDictionary headers, LimitDecision decision, bool legacy)
    {
        if (decision.Limits.All(limit => limit.IsUnlimited))
        {
            return;
        }
        var (states, policies) = (ItemsOf(headers, "RateLimit"), ItemsOf(headers, "RateLimit-Policy"));
        foreach (var limit in decision.Limits)
        {
            if (!limit.IsUnlimited && !HasTighterNamesake(limit, decision.Limits)
                && (limit.Exceeded || !states.Exists(item => NameOf(item) == limit.Name && LeftOf(item) < limit.Remaining)))
            {
                Put(states, limit.Name, State(limit));
                Put(policies, limit.Name, Policy(limit));
            }
        }
        (headers["RateLimit"], headers["RateLimit-Policy"]) = (string.Join(", ", states), string.Join(", ", policies));
        if (legacy)
        {
            SetLegacy(headers, PolicyRules.Tightest(decision.Limits));
        }
    }

    /// <summary>Rewrites the items of a verdict whose charge has been taken back.</summary>
    public static void ShowRefund(IHeaderDictionary headers, Verdict verdict)
    {
        foreach (var charged in verdict.Decision.Limits.Where(limit => limit.Algorithm != LimitAlgorithm.Concurrency && !limit.Exceeded))
        {
            var left = charged.Remaining + verdict.Estimate(charged.Unit);
            var limit = charged with { Remaining = left, Reset = left >= (charged.Burst > 0 ? charged.Burst : charged.Allowance) ? TimeSpan.Zero : charged.Reset };
            headers["RateLimit"] = headers["RateLimit"].Select(line => line?.Replace(State(charged), State(limit), StringComparison.Ordinal)).ToArray();
            if (headers["X-RateLimit-Limit"] == $"{limit.Allowance}" && headers["X-RateLimit-Remaining"] == $"{charged.Remaining}")
            {
                headers.Remove("X-RateLimit-Remaining");
                SetLegacy(headers, limit);
            }
        }
    }

    /// <summary>Puts "upstream-" before a name that the application, or a service behind it, has added to the headers again.</summary>
    public static void RenameRepeats(IHeaderDictionary headers)
    {
        foreach (var header in Names)
        {
            if (headers[header].Count < 2)
            {
                continue;
            }
            var (items, taken) = (ItemsOf(headers, header), new HashSet<string>());
            for (var i = 0; i < items.Count; i++)
            {
                for (var name = NameOf(items[i]); name.Length > 0 && !taken.Add(name); name = NameOf(items[i]))
                {
                    items[i] = items[i].Insert(items[i].IndexOf(name, StringComparison.Ordinal), "upstream-");
                }
            }
            headers[header] = string.Join(", ", items);
        }
    }

    public static Problem Refusal(LimitDecision decision)
    {
        if (decision.Outcome == LimitOutcome.Blocked)
        {
            return Problem.Blocked.Saying("Waiting will not help. Ask the operator of this service.");
        }
        if (decision.Outcome == LimitOutcome.OutOfCredit)
        {
            var name = PolicyRules.Refuser(decision);
            return Problem.OutOfCredit with { Detail = $"Your balance of {name} is too low. Waiting will not help.", Extensions = json => json.WriteString("limit", name) };
        }
        if (decision.Outcome == LimitOutcome.NotInPlan)
        {
            var name = PolicyRules.Refuser(decision);
            return Problem.NotInPlan with { Detail = $"Your plan does not include {name}. Waiting will not help.", Extensions = json => json.WriteString("limit", name) };
        }
        var violated = decision.Limits.Where(limit => limit.Exceeded).Select(limit => limit.Name).Distinct().ToList();
        var seconds = Math.Max(Problem.Seconds(decision.RetryAfter), 1);
        return Problem.LimitExceeded with
        {
            Detail = $"Refused by {string.Join(" and ", violated)}. Try again in {seconds} s.",
            RetryAfter = TimeSpan.FromSeconds(seconds),
            Extensions = json =>
            {
                json.WriteString("limit", PolicyRules.Refuser(decision));
                json.WriteStartArray("violated-policies");
                violated.ForEach(json.WriteStringValue);
                json.WriteEndArray();
            },
        };
    }

    private static bool HasTighterNamesake(LimitStatus limit, IReadOnlyList<LimitStatus> limits) =>
        limits.Count > 1 && PolicyRules.Tightest(limits.Where(other => other.Name == limit.Name)) != limit;

    private static List<string> ItemsOf(IHeaderDictionary headers, string header) =>
        headers[header] is { Count: > 0 } lines ? [.. ListItem().Matches(lines.ToString()).Select(match => match.Value)] : [];

    private static string NameOf(string item) => item.Split(';', 2)[0].Trim('"', ' ');

    private static long? LeftOf(string item) => long.TryParse(Left().Match(item).Groups[1].ValueSpan, CultureInfo.InvariantCulture, out var left) ? left : null;

    private static void Put(List<string> items, string name, string item)
    {
        if (items.FindIndex(earlier => NameOf(earlier) == name) is >= 0 and var at)
        {
            items[at] = item;
        }
        else
        {
            items.Add(item);
        }
    }

    // Drafts up to 11 have r and t, and draft 12 the same figures as a and w. Names and units need no escapes, as they have no quotes.
    private static string State(LimitStatus limit)
    {
        var (left, seconds) = (Math.Min(limit.Remaining, MaxInteger), Recovery(limit));
        return limit.Algorithm is LimitAlgorithm.Concurrency or LimitAlgorithm.Balance
            ? $"\"{limit.Name}\";r={left};a={left}"
            : $"\"{limit.Name}\";r={left};t={seconds};a={left};w={seconds}";
    }

    private static string Policy(LimitStatus limit)
    {
        var concurrent = limit.Algorithm == LimitAlgorithm.Concurrency;
        var unit = concurrent ? ";qu=\"concurrent-requests\"" : limit.Unit.Length > 0 ? $";qu=\"{limit.Unit}\"" : "";
        var quota = Math.Min(limit.Allowance, MaxInteger);

        // The window has no fractions, and a rounded one would be false.
        return concurrent || limit.Algorithm == LimitAlgorithm.Balance || limit.Period.Ticks % TimeSpan.TicksPerSecond != 0
            ? $"\"{limit.Name}\";q={quota}{unit}"
            : $"\"{limit.Name}\";q={quota}{unit};w={Problem.Seconds(limit.Period)}";
    }

    // The time until the limit is whole again or, if it refused, until the same request passes: never later than Retry-After.
    private static long Recovery(LimitStatus limit) => Problem.Seconds(limit.Exceeded ? limit.RetryAfter : limit.Reset);

    [GeneratedRegex("""(?:"(?:[^"\\]|\\.)*"|[^",\s])(?:"(?:[^"\\]|\\.)*"|[^",])*""")]
    private static partial Regex ListItem();

    [GeneratedRegex(@";\s*[ra]=([0-9]+)")]
    private static partial Regex Left();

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
