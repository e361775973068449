using System.Diagnostics;
using System.Globalization;
using System.Text.Json;

namespace Penstock.Tests;

/// <summary>The .NET side of the benchmarks, which bench_test.go drives.</summary>
internal static class Bench
{
    private static readonly Limit[] NeverRefuses = [Limit.FixedWindow("rate", 1L << 50, TimeSpan.FromHours(1))];

    /// <summary>Serves one handler bare and behind each middleware.</summary>
    public static async Task<int> ServeAsync(string server)
    {
        var builder = Site.NewBuilder();
        builder.Services.AddPenstock(server).Identify(_ => ("acme", "ann"));
        await using var app = builder.Build();
        app.UsePenstock();

        static object Handler() => new { id = 1, sku = "valve" };
        app.Map("/bare", Handler);
        app.Map("/limit", Handler).RequireLimit("bench", options =>
            (options.Limits, options.OnOutage, options.Timeout) = (NeverRefuses, OutageMode.Deny, Patience));
        app.Map("/idempotency", Handler).RequireIdempotency(options => options.Retention = TimeSpan.FromMinutes(1));
        app.Map("/cache", Handler).CacheResponse(TimeSpan.FromHours(1));
        return await Site.ServeAsync(app);
    }

    /// <summary>Has each caller check its own tenant's limit in a loop, and prints the rate after an equal time of warming up.</summary>
    public static async Task<int> CheckAsync(string server, string callers, string seconds)
    {
        using var client = new PenstockClient(server);
        var duration = TimeSpan.FromSeconds(double.Parse(seconds, CultureInfo.InvariantCulture));

        async Task<double> MeasureAsync()
        {
            var clock = Stopwatch.StartNew();
            var counts = await Times(int.Parse(callers, CultureInfo.InvariantCulture), async caller =>
            {
                var subject = new LimitSubject("bench", $"tenant-{caller}") { Limits = NeverRefuses };
                var count = 0L;
                for (; clock.Elapsed < duration; count++)
                {
                    True((await client.CheckAsync(subject)).IsAllowed);
                }
                return count;
            });
            return counts.Sum() / clock.Elapsed.TotalSeconds;
        }

        await MeasureAsync();
        Console.WriteLine(JsonSerializer.Serialize(new { msg = "rate", checks = await MeasureAsync() }));
        return 0;
    }
}
