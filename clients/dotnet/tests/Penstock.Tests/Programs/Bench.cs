using System.Diagnostics;
using System.Globalization;
using System.Text.Json;
using Microsoft.Extensions.Caching.Hybrid;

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

    /// <summary>Has each caller check its own tenant's limit in a loop.</summary>
    public static async Task<int> CheckAsync(string server, string callers, string seconds)
    {
        using var client = new PenstockClient(server);
        var subjects = Enumerable.Range(0, Number(callers)).Select(i => new LimitSubject("bench", $"tenant-{i}") { Limits = NeverRefuses }).ToArray();
        return await MeasureAsync(subjects.Length, seconds, async caller => True((await client.CheckAsync(subjects[caller])).IsAllowed));
    }

    /// <summary>Has 50 callers read one tagged value from HybridCache, with a near cache of the given size.</summary>
    public static async Task<int> HitAsync(string server, string bytes, string seconds)
    {
        var builder = Site.NewBuilder();
        builder.Services.AddPenstock(server).AddHybridCache();
        builder.Services.Configure<PenstockClientOptions>(options => options.NearCacheSize = Number(bytes));
        await using var app = builder.Build();
        var cache = app.Services.GetRequiredService<HybridCache>();
        var options = new HybridCacheEntryOptions { Expiration = Hour };
        string[] tags = ["products"];
        var calls = 0;
        return await MeasureAsync(50, seconds, async _ =>
        {
            True((await cache.GetOrCreateAsync("product:7", static _ => ValueTask.FromResult(new Product(7, "valve", 12.5m)), options, tags)).Id == 7);
            if (++calls % 256 == 0)
            {
                await Task.Yield(); // a request ends some time, and gives its thread back
            }
        });
    }

    /// <summary>Prints the rate of calls and the CPU time of each, after an equal time of warming up.</summary>
    private static async Task<int> MeasureAsync(int callers, string seconds, Func<int, ValueTask> call)
    {
        var duration = TimeSpan.FromSeconds(double.Parse(seconds, CultureInfo.InvariantCulture));
        async Task<string> RunAsync()
        {
            var (clock, cpu) = (Stopwatch.StartNew(), Environment.CpuUsage.TotalTime);
            var counts = await Times(callers, async caller =>
            {
                var count = 0L;
                for (; clock.Elapsed < duration; count++)
                {
                    await call(caller);
                }
                return count;
            });
            var micros = (Environment.CpuUsage.TotalTime - cpu).TotalMicroseconds / counts.Sum();
            return JsonSerializer.Serialize(new { msg = "rate", calls = counts.Sum() / clock.Elapsed.TotalSeconds, micros });
        }

        await RunAsync();
        Console.WriteLine(await RunAsync());
        return 0;
    }

    private static int Number(string digits) => int.Parse(digits, CultureInfo.InvariantCulture);

    private sealed record Product(int Id, string Sku, decimal Price);
}
