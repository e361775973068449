using System.Text.Json.Nodes;

namespace Penstock.Tests;

internal static class OutageTests
{
    public static void DecisionsAreThoseOfGo()
    {
        var (time, decided) = (new ManualTime(), 0);
        var (memory, inline) = (new LimitMemory(time), (Limit[]?)null);
        foreach (var line in File.ReadLines(Path.Combine(Setting("ROOT"), "internal", "httpx", "gate", "testdata", "outage.jsonl")))
        {
            var v = JsonNode.Parse(line)!;
            if (v["limits"] is JsonArray limits)
            {
                time = new ManualTime();
                (memory, inline) = (new LimitMemory(time), v["inline"] is null ? null : [.. limits.Select(limit => LimitOf(limit!))]);
            }
            time.Advance(TimeSpan.FromMilliseconds((long?)v["after_ms"] ?? 0));
            var subject = new LimitSubject("p", (string?)v["tenant"], (string?)v["caller"]) { Address = (string?)v["address"], Limits = inline };
            var units = new Dictionary<string, long> { ["tokens"] = (long?)v["tokens"] ?? 0 };
            var charge = new Charge((long?)v["cost"] ?? 0) { Units = units, DryRun = v["dry_run"] is not null };
            if (v["report"] is { } report)
            {
                memory.Note(subject, DecisionOf(report), memory.Now);
            }
            else if (v["adjust"] is not null)
            {
                memory.TallyOf(subject).Adjust(charge with { Undo = memory.Now - (long?)v["undo_ms"] ?? 0 });
            }
            else
            {
                Equal(((string)v["decided"]!).Replace("_", "", StringComparison.Ordinal), Summary(memory.TallyOf(subject), charge), line);
                decided++;
            }
        }
        True(decided > 100);
    }

    public static async Task TheDefaultGoesOnFromWhatTheServerLastSaid()
    {
        using var relay = new Relay();
        await using var site = await Site.StartAsync(server: relay.Address, map: app =>
        {
            app.MapGet("/", () => "ok").RequireLimit("api");
            app.MapGet("/fallback", () => "ok").RequireLimit("api", options => options.Fallback = [Daily("spare", 5)]);
        });
        async Task<int> Admitted(string path, string tenant) =>
            (await Times(10, _ => site.GetAsync(path, "X-Tenant: " + tenant))).Count(answer => answer.Status == 200);

        var (spent, begun) = (Unique(), Unique());
        Equal(3, await Admitted("/", spent));
        (await site.GetAsync("/", "X-Tenant: " + begun)).Is(200);
        (await site.GetAsync("/", "X-Tenant: banned")).IsProblem(Problem.Blocked);
        relay.Cut();
        Equal((0, 0), (await Admitted("/", spent), await Admitted("/fallback", spent)));
        Equal((2, 3, 5), (await Admitted("/", begun), await Admitted("/", Unique()), await Admitted("/fallback", Unique())));
        (await site.GetAsync("/", "X-Tenant: banned")).IsProblem(Problem.Blocked);
    }

    public static async Task SeveralPoliciesAreStillAllOrNone()
    {
        using var relay = new Relay();
        await using var site = await Site.StartAsync(server: relay.Address, map: app =>
        {
            var group = app.MapGroup("").RequireLimit("wide", Daily("wide", 10));
            group.MapGet("/dear", () => "ok").RequireLimit("narrow", Daily("narrow", 2));
            group.MapGet("/strict", () => "ok").RequireLimit("api", options => options.OnOutage = OutageMode.Deny);
        });

        (await site.GetAsync("/dear")).Is(200);
        relay.Cut();
        Equal(1, (await Times(5, _ => site.GetAsync("/dear"))).Count(answer => answer.Status == 200));
        (await site.GetAsync("/strict")).Is(503);
        Contains("\"wide\";r=8;", (await site.GetAsync("/dear")).Is(429)["RateLimit"]);
    }

    public static void AFloodDoesNotDisplaceTheSpent()
    {
        var memory = new LimitMemory(new ManualTime());
        Tally Of(string tenant) => memory.TallyOf(new LimitSubject("p", tenant) { Limits = [Limit.FixedWindow("l", 2, Hour)] });
        Of("spent").Check(new Charge(2));
        True(Enumerable.Range(0, 140_000).All(n => Of($"{n}").Check(default).IsAllowed));
        Equal(LimitOutcome.Refused, Of("spent").Check(default).Outcome);
    }

    public static async Task ACheckThatWasGivenUpCostsNothing()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        using var other = Connect();
        var subject = new LimitSubject("p", Unique()) { Limits = [Limit.FixedWindow("month", 10, CalendarPeriod.Month), Limit.Concurrency("flight", 1)] };
        await client.ReleasePermitAsync(subject, (await client.CheckWithinAsync(subject, default, Patience, default)).Permit);

        relay.HoldReplies();
        using var giveUp = new CancellationTokenSource();
        var check = client.CheckWithinAsync(subject, default, Patience, giveUp.Token);
        await relay.Holding.Task;
        await giveUp.CancelAsync();
        await Throws<OperationCanceledException>(() => check);
        relay.Restore();
        await Eventually(async () => (await other.GetUsageAsync(subject)).Limits is [{ Remaining: 9 }, { Remaining: 1 }]);
    }

    public static async Task ACorrectionLandsOnceAfterARestart()
    {
        using var relay = new Relay();
        using var other = Connect();
        Limit[] limits = [Limit.FixedWindow("tokens", 100, Hour) with { Unit = "tokens" }];
        await using var site = await Site.StartAsync(server: relay.Address, map: app => app.MapGet("/", (HttpContext context) =>
        {
            context.ReportUsage(30, "tokens");
            relay.Cut();
        }).RequireLimit("llm", limits));

        (await site.GetAsync("/")).Is(200);
        relay.Restore();
        await site.Services.GetRequiredService<PenstockClient>().Backlog.DrainAsync(default);
        Equal(70, (await other.GetUsageAsync(new LimitSubject("llm", site.Tenant) { Limits = limits })).Limits[0].Remaining);
    }

    private static string Summary(Tally tally, Charge charge)
    {
        try
        {
            var d = tally.Check(charge);
            return $"{d.Outcome} {d.Remaining} {d.RetryAfter.TotalMilliseconds} {d.Reset.TotalMilliseconds} {d.PermitTtl.TotalMilliseconds}".ToLowerInvariant()
                + $" by:{PolicyRules.Refuser(d)}"
                + string.Concat(d.Limits.Select(s => $", {s.Name} {s.Allowance} {s.Remaining} {s.RetryAfter.TotalMilliseconds} {s.Reset.TotalMilliseconds}"));
        }
        catch (PenstockException e) when (e.Error == PenstockError.Invalid)
        {
            return "invalid";
        }
    }

    private static T? Word<T>(JsonNode? word)
        where T : struct => Enum.TryParse<T>(((string)word!).Replace("_", "", StringComparison.Ordinal), ignoreCase: true, out var value) ? value : null;

    private static TimeSpan Duration(JsonNode? nanoseconds) => TimeSpan.FromTicks((long)nanoseconds! / TimeSpan.NanosecondsPerTick);

    private static Limit LimitOf(JsonNode l) => new((string)l["Name"]!, Word<LimitAlgorithm>(l["Algorithm"])!.Value, (long)l["Limit"]!, Duration(l["Period"]))
    {
        Burst = (long)l["Burst"]!,
        Per = Word<LimitScope>(l["Per"]) ?? default,
        Unit = (string?)l["Unit"],
        Penalty = Duration(l["Penalty"]),
        DryRun = (bool)l["DryRun"]!,
        Calendar = l["Calendar"] is { } calendar ? Word<CalendarPeriod>(calendar) : null,
    };

    private static LimitStatus StatusOf(Limit l, JsonNode s) =>
        new(l.Name, l.Algorithm, l.Allowance, l.Period, l.Unit!, (long)s["Remaining"]!, Duration(s["RetryAfter"]), Duration(s["Reset"]), (bool)s["Exceeded"]!)
        {
            Burst = l.Burst,
            Per = l.Per,
            Penalty = l.Penalty,
            PenaltyLeft = Duration(s["PenaltyLeft"]),
            DryRun = l.DryRun,
        };

    private static LimitDecision DecisionOf(JsonNode d) =>
        new(Word<LimitOutcome>(d["Outcome"])!.Value, 0, default, default, [.. d["Limits"]?.AsArray().Select(s => StatusOf(LimitOf(s!), s!)) ?? []])
        {
            DryRun = (bool)d["DryRun"]!,
            Tailored = (bool)d["Tailored"]!,
        };
}
