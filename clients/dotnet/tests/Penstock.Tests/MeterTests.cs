namespace Penstock.Tests;

internal static class MeterTests
{
    public static async Task WhatRanIsBilledOnceThroughReplaysAndAnOutage()
    {
        using var relay = new Relay();
        using var admin = Connect();
        await using var site = await Site.StartAsync(server: relay.Address, map: app =>
        {
            app.MapPost("/", (HttpContext context) => context.ReportUsage(7, "tokens"))
                .RequireLimit("billed", options => options.Units = _ => new Dictionary<string, long> { ["tokens"] = 100 })
                .RequireIdempotency();
            app.MapGet("/", (HttpContext context) => context.ReportUsage(5, "tokens")).RequireLimit("billed");
            app.MapPenstockUsage("/usage", "billed");
        });
        async Task<bool> Billed(long requests, long tokens)
        {
            var rows = await admin.GetMetersAsync(tenant: site.Tenant).ToListAsync();
            long Sum(string unit) => rows.Where(row => row.Unit == unit).Sum(row => row.Amount);
            return (Sum("requests"), Sum("tokens")) == (requests, tokens);
        }

        (await site.PostAsync("/", "1")).Is(200);
        True((await site.PostAsync("/", "1")).IsReplay);
        await Eventually(() => Billed(1, 7));
        Contains("\"unit\":\"tokens\",\"limit\":1000,\"used\":7,\"remaining\":993", (await site.GetAsync("/usage")).Is(200).Body);

        // The server has charged this one, so it is not owed as well.
        relay.LoseAt("POLICY.CHECK", deliver: true);
        (await site.GetAsync("/")).Is(200);
        await Eventually(() => Billed(2, 12));

        relay.Cut();
        (await site.GetAsync("/usage")).Is(503); // so no check goes to the connection that was cut
        (await site.GetAsync("/")).Is(200);
        (await site.GetAsync("/")).Is(200);
        relay.Restore();
        await Eventually(() => Billed(4, 22));
    }

    public static async Task AnOutageCountsTowardsQuotasAndOneOfOnlyErrorsDoesNotLast()
    {
        using var relay = new Relay();
        using var admin = Connect();
        var policy = Unique();
        Limit[] limits = [Limit.FixedWindow("rate", 10, Hour), Limit.FixedWindow("quota", 10, Hour * 720)];
        await using var site = await Site.StartAsync(server: relay.Address, map: app =>
        {
            app.MapGet("/", () => "").RequireLimit(policy, limits);
            app.MapGet("/{status}", (int status) => Results.StatusCode(status)).RequireLimit(policy + "-failed", limits);
            app.MapPost("/", () => "").RequireLimit(policy + "-idle", limits).RequireIdempotency(options => options.Required = true);
            app.MapPenstockUsage("/usage", "billed");
        });
        async Task<bool> Used(string name, params long[] want) =>
            (await admin.GetUsageAsync(new(name, site.Tenant) { Limits = limits })).Limits.Select(limit => limit.Used).SequenceEqual(want);
        async Task<TimeSpan> Life(string name) => (await admin.ExecuteAsync("PTTL", [$"penstock:limit:{{{site.Tenant}}}:{name}:quota"])).AsDuration();

        (await site.GetAsync("/")).Is(200);
        (await site.PostAsync("/", "1")).Is(200);
        (await site.PostAsync("/", "2")).Is(200);
        relay.Cut();
        (await site.GetAsync("/usage")).Is(503); // so no check goes to the connection that was cut
        (await site.GetAsync("/")).Is(200);
        (await site.GetAsync("/")).Is(200);
        for (var i = 0; i < 3; i++)
        {
            (await site.SendAsync("POST", "/", "{}")).Is(400); // for want of a key, which costs nothing
        }
        (await site.GetAsync("/401")).Is(401);
        (await site.GetAsync("/404")).Is(404);
        relay.Restore();
        await Eventually(() => Used(policy, 1, 3));
        await Eventually(async () => await Used(policy + "-failed", 0, 1) && await Life(policy + "-failed") <= Hour);
        await Eventually(() => Used(policy + "-idle", 2, 2));
        True(await Life(policy + "-idle") > Hour);
    }

    public static async Task AnOutageIsReportedAsSoonAsTheServerAnswersACheck()
    {
        using var relay = new Relay();
        using var admin = Connect();
        var policy = Unique();
        Limit[] limits = [Limit.FixedWindow("quota", 10, Hour * 720)];
        await using var site = await Site.StartAsync(
            app =>
            {
                app.MapGet("/", () => "").RequireLimit(policy, limits);
                app.MapGet("/other", () => "").RequireLimit(policy + "-other", [Limit.FixedWindow("rate", 1_000_000, Hour)]);
                app.MapPenstockUsage("/usage", "billed");
            },
            penstock => penstock.Services.AddSingleton<TimeProvider>(new ManualTime()) // so no pause ever ends
                .Configure<PenstockClientOptions>(options => options.BreakerThreshold = int.MaxValue),
            relay.Address);

        relay.Cut();
        (await site.GetAsync("/usage")).Is(503); // so no check goes to the connection that was cut
        (await site.GetAsync("/")).Is(200);
        (await site.GetAsync("/usage")).Is(503);
        relay.Restore();
        await Eventually(async () =>
        {
            (await site.GetAsync("/other")).Is(200);
            return (await admin.GetUsageAsync(new(policy, site.Tenant) { Limits = limits })).Limits[0].Used == 1;
        });
    }

    public static async Task TheServerKnowsACorrectionForAsLongAsItIsRepeated()
    {
        using var admin = Connect();
        await using var site = await Site.StartAsync(app => app.MapGet("/", (HttpContext context) => context.ReportUsage(5, "tokens")).RequireLimit("billed"));
        async Task<IReadOnlyList<RespValue>> Markers() => (await admin.ExecuteAsync("KEYS", [$"penstock:quota:{{{site.Tenant}}}:billed:#*"])).AsArray();

        (await site.GetAsync("/")).Is(200);
        await Eventually(async () => (await Markers()).Count > 0);
        True((await admin.ExecuteAsync("PTTL", [(await Markers()).Single().AsString()])).AsDuration() > PenstockClient.MeterTime);
    }

    public static async Task ASumThatMayHaveLandedIsNotSentOnceItsIdIsForgotten()
    {
        var time = new ManualTime();
        using var relay = new Relay();
        using var client = Connect(relay.Address, Timeless, time);
        await client.PingAsync();
        relay.HoldReplies();
        Arrears.Of(client).Learn("billed");
        Arrears.Of(client).Owe(new LimitSubject("billed", Unique()), new Charge(1), time.GetUtcNow());
        await relay.Holding.Task;
        relay.Cut();

        var drained = client.Backlog.DrainAsync(default);
        await Eventually(() =>
        {
            time.Advance(Hour * 6);
            return Task.FromResult(drained.IsCompleted);
        });
    }
}
