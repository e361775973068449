namespace Penstock.Tests;

internal static class UsageHeaderTests
{
    private static readonly Limit[] Tokens = [Limit.FixedWindow("tokens", 10_000, 24 * Hour) with { Unit = "tokens" }];

    public static async Task AHeaderCorrectsTheEstimate()
    {
        await using var site = await Site.StartAsync(app => app.MapPost("/", (HttpContext context, string used, long? reported) =>
        {
            context.Response.Headers["X-Tokens"] = used;
            if (reported is { } amount)
            {
                context.ReportUsage(amount, "tokens");
            }
        }).RequireLimit("llm", Meter).RequireIdempotency());

        // The second is a replay, and the last is there to show that the others have been settled.
        foreach (var (query, total) in new[] { ("used=30", 30), ("used=30", 30), ("used=700&reported=1", 31), ("used=-5", 131), ("used=", 231), ("used=2", 233) })
        {
            (await site.PostAsync("/?" + query, query)).Is(200);
            await HasUsedAsync(site, total);
        }
    }

    public static async Task AClientThatHangsUpPaysTheTrueAmount()
    {
        var (time, arrived, left, hangUps) = (new ManualTime(), Signal(), Signal(), new Runs());
        using var hangUp = new CancellationTokenSource();
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", async (HttpContext context) =>
            {
                arrived.SetResult();
                await left.Task;
                context.Response.Headers["X-Tokens"] = context.RequestAborted.IsCancellationRequested ? "1" : "900";
                hangUps.Next();
                await Task.Delay(Timeout.Infinite, context.RequestAborted);
            }).RequireLimit("llm", Meter),
            penstock => penstock.AddLimits(limits => limits.Defaults.Timeout = 24 * Hour).Services.AddSingleton<TimeProvider>(time).Configure<PenstockClientOptions>(Timeless),
            pipeline: app => app.Use((context, next) =>
            {
                context.RequestAborted.Register(left.SetResult);
                return next(context);
            }).UsePenstock());

        var request = site.OpenAsync("GET", "/", null, [], hangUp.Token);
        await arrived.Task;
        await hangUp.CancelAsync();
        await Throws<OperationCanceledException>(() => request);
        await Eventually(() => Task.FromResult(hangUps.Count == 1));
        time.Advance(TimeSpan.FromMinutes(1));
        await HasUsedAsync(site, 900);
    }

    private static void Meter(LimitOptions options) => (options.Limits, options.Units, options.UsageHeaders) =
        (Tokens, _ => new Dictionary<string, long> { ["tokens"] = 100 }, new Dictionary<string, string> { ["tokens"] = "X-Tokens" });

    private static async Task HasUsedAsync(Site site, long total)
    {
        using var client = Connect();
        await Eventually(async () => (await client.GetUsageAsync(new("llm", site.Tenant) { Limits = Tokens })).Limits.Single().Used == total);
    }
}
