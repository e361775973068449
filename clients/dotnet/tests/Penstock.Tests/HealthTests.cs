using System.Diagnostics.Metrics;
using Microsoft.Extensions.Diagnostics.HealthChecks;

namespace Penstock.Tests;

internal static class HealthTests
{
    public static async Task AStoreThatRefusesDegradesTheService()
    {
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.Services
            .AddKeyedPenstockClient("small", options => Patient(options, Setting("SMALL_SERVER")))
            .AddHealthChecks().AddPenstock("small"));
        var client = site.Services.GetRequiredKeyedService<PenstockClient>("small");
        async Task<HealthReportEntry> CheckAsync() =>
            (await site.Services.GetRequiredService<HealthCheckService>().CheckHealthAsync()).Entries["penstock:small"];

        True(!(await CheckAsync()).Data.ContainsKey("keys"));
        await Fails(PenstockError.Full, async () =>
        {
            for (var i = 0; i < 100; i++)
            {
                await client.ExecuteAsync("SET", [Unique(), new byte[100_000]]);
            }
        });

        var entry = await CheckAsync();
        Equal(HealthStatus.Degraded, entry.Status);
        True(entry.Data["keys"] is "refusing" or "full");
        Contains("keys: ", entry.Description);
    }

    public static async Task ThePoolsInFlightHaveGaugesAndAState()
    {
        await using var site = await Site.StartAsync(_ => { });
        Equal("spill", site.Services.GetRequiredService<LocalPool>().Name);
        var (meters, seen) = (site.Services.GetRequiredService<IMeterFactory>(), new Dictionary<string, long>());
        using var listener = new MeterListener();
        listener.InstrumentPublished = (instrument, _) =>
        {
            if (instrument.IsObservable && instrument.Meter.Scope == meters)
            {
                listener.EnableMeasurementEvents(instrument);
            }
        };
        listener.SetMeasurementEventCallback<long>(
            (instrument, value, tags, _) => seen[string.Join(' ', tags.ToArray().Select(tag => tag.Value).Prepend(instrument.Name))] = value);
        listener.Start();
        listener.RecordObservableInstruments();
        Equal(InFlight.Work.Bound, seen["penstock.pool.bound work"]);
        True(seen.ContainsKey("penstock.pool.used spill") && seen.ContainsKey("penstock.pool.refusals spill over_share"));

        var pool = new Pool("test", 100);
        using var hold = new Pool.Hold(pool, "acme");
        Equal("ok", PoolSignals.StateOf(pool));
        True(hold.Try(60));
        Equal("low", PoolSignals.StateOf(pool));
        pool.Refuse(new DefaultHttpContext());
        Equal("refusing", PoolSignals.StateOf(pool));
    }
}
