using System.Globalization;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Puts a decision into HTTP.</summary>
internal static partial class LimitHeaders
{
    private const long MaxInteger = 999_999_999_999_999; // of a structured field

    private static readonly string[] Names = ["RateLimit", "RateLimit-Policy"];

    /// <summary>Has the response show the decision's limits. Of two with one name, the one with less left stands, and one that is unlimited is left out.</summary>
    public static void Add(HttpContext context, LimitDecision decision, bool legacy)
    {
        LimitStatus[] shown = [.. decision.Limits.Where(limit => !limit.IsUnlimited && !HasTighterNamesake(limit, decision.Limits)).DistinctBy(limit => limit.Name)];
        if (shown.Length == 0)
        {
            return;
        }
        var pending = new PendingLimitHeaders { ["RateLimit"] = string.Join(", ", shown.Select(State)), ["RateLimit-Policy"] = string.Join(", ", shown.Select(Policy)) };
        if (legacy)
        {
            SetLegacy(pending, PolicyRules.Tightest(decision.Limits));
        }
        context.Features.Set(pending);
        context.Response.OnStarting(() =>
        {
            // An exception handler clears the headers before it writes its page.
            if (!pending.SentEarly || !context.Response.Headers.ContainsKey("RateLimit"))
            {
                Send(pending, context.Response.Headers);
            }
            return Task.CompletedTask;
        });
    }

    /// <summary>Sets the headers of a refusal now, for the application's code that writes it.</summary>
    public static void SendEarly(HttpContext context)
    {
        if (context.Features.Get<PendingLimitHeaders>() is { } pending)
        {
            Send(pending, context.Response.Headers);
            pending.SentEarly = true;
        }
    }

    /// <summary>Rewrites the items of a verdict whose charge has been taken back.</summary>
    public static void ShowRefund(HttpContext context, Verdict verdict)
    {
        if (context.Features.Get<PendingLimitHeaders>() is not { } headers)
        {
            return;
        }
        foreach (var charged in verdict.Decision.Limits.Where(limit => limit.Algorithm != LimitAlgorithm.Concurrency && !limit.Exceeded))
        {
            var left = charged.Remaining + verdict.Estimate(charged.Unit);
            var limit = charged with { Remaining = left, Reset = left >= (charged.Burst > 0 ? charged.Burst : charged.Allowance) ? TimeSpan.Zero : charged.Reset };
            headers["RateLimit"] = headers.Joined("RateLimit").Replace(State(charged), State(limit), StringComparison.Ordinal);
            if (headers["X-RateLimit-Limit"] == $"{limit.Allowance}" && headers["X-RateLimit-Remaining"] == $"{charged.Remaining}")
            {
                SetLegacy(headers, limit);
            }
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

    private static void Send(PendingLimitHeaders pending, IHeaderDictionary headers)
    {
        foreach (var (name, own) in pending)
        {
            var others = headers[name];
            headers[name] = others.Count == 0 ? own : Names.Contains(name) ? RenameRepeats($"{own},{others}") : others;
        }
    }

    // Puts "upstream-" before a name that the application, or a service behind it, has added to the list again.
    private static string RenameRepeats(string list)
    {
        var (items, taken) = (ListItem().Matches(list).Select(match => match.Value).ToList(), new HashSet<string>());
        for (var i = 0; i < items.Count; i++)
        {
            for (var name = NameOf(items[i]); name.Length > 0 && !taken.Add(name); name = NameOf(items[i]))
            {
                items[i] = items[i].Insert(items[i].IndexOf(name, StringComparison.Ordinal), "upstream-");
            }
        }
        return string.Join(", ", items);
    }

    private static string NameOf(string item) => item.Split(';', 2)[0].Trim('"', ' ');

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

    private static void SetLegacy(PendingLimitHeaders headers, LimitStatus limit)
    {
        headers["X-RateLimit-Limit"] = limit.Allowance.ToString(CultureInfo.InvariantCulture);
        headers["X-RateLimit-Remaining"] = limit.Remaining.ToString(CultureInfo.InvariantCulture);
        headers["X-RateLimit-Reset"] = Recovery(limit).ToString(CultureInfo.InvariantCulture);
    }
}
