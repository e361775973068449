using Microsoft.Extensions.Caching.Distributed;

namespace Penstock.Tests;

/// <summary>What happens when the server, or the host, goes away for a moment.</summary>
internal static class RestartTests
{
    public static async Task CallsWaitOutARestartAndCountOnce()
    {
        using var relay = new Relay();
        await using var site = await Site.StartAsync(
            app => app.MapPost("/", () => "paid").RequireIdempotency(),
            penstock => penstock.Services.AddPenstockClient(options => options.ReconnectWait = Patience),
            relay.Address);
        using var client = Connect(relay.Address, options => options.ReconnectWait = Patience);
        var key = Unique();
        (await site.PostAsync("/", "before")).Is(200);

        relay.Cut();
        var orders = Times(20, i => site.PostAsync("/", $"{i}"));
        var counts = Times(20, _ => client.ExecuteAsync("INCR", [key]));
        await Eventually(() => Task.FromResult(relay.Connections.Count > 12));
        relay.Restore();

        True((await orders).All(answer => answer is { Status: 200, IsReplay: false }));
        Equal(20, (await counts).Max(count => count.AsInt64()));
    }

    public static async Task AParkedWaitOutlastsARestart()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address, options => options.ReconnectWait = Patience);
        using var owner = Connect();
        var key = Unique();
        var claim = await owner.BeginAsync(key);
        var waiter = client.BeginAsync(key, new IdempotencyRequest { Wait = Patience });
        await Eventually(() => Task.FromResult(relay.Connections.Count == 2));

        relay.Cut();
        await Eventually(() => Task.FromResult(relay.Connections.Count > 4));
        relay.Restore();
        await owner.CompleteAsync(key, claim.Token, "done"u8.ToArray());
        Equal(ClaimState.Completed, (await waiter).State);
    }

    public static async Task TheDistributedCacheOutlastsALostReply()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address, options => options.ReconnectWait = Patience);
        var (cache, key) = (new DistributedCache(client), Unique());
        await client.PingAsync();

        relay.LoseReply();
        await cache.SetStringAsync(key, "cart", new DistributedCacheEntryOptions { SlidingExpiration = Hour });
        relay.LoseReply();
        Equal("cart", await cache.GetStringAsync(key));
        relay.LoseReply();
        await cache.RemoveAsync(key);
        Equal(null, await cache.GetStringAsync(key));
    }

    public static async Task ALongerOutageOpensTheBreaker()
    {
        var time = new ManualTime();
        using var relay = new Relay();
        using var client = Connect(relay.Address, options => (options.ReconnectWait, options.BreakDuration) = (TimeSpan.FromSeconds(3), Hour), time);
        relay.Cut();

        async Task FailsInTime()
        {
            var call = Throws<PenstockException>(() => client.ExecuteAsync("PING", []));
            await Eventually(() => Task.FromResult(call.IsCompleted || Tick(time)));
            True((await call).NotSent);
        }
        await FailsInTime();
        await FailsInTime();

        // The clock stands still now, so a call that waited would never end.
        await Fails(PenstockError.Unavailable, () => client.PingAsync());
    }

    public static async Task AStoppingHostWaitsForItsSaves()
    {
        using var relay = new Relay();
        var site = await Site.StartAsync(server: relay.Address, map: app => app.MapPost("/", () =>
        {
            relay.Cut();
            return "paid";
        }).RequireIdempotency(options => options.SaveWait = TimeSpan.FromMilliseconds(1)));
        (await site.PostAsync("/", "1")).IsProblem(Problem.NotSaved);

        var stopping = site.Services.GetRequiredService<IHost>().StopAsync();
        var tries = relay.Connections.Count;
        await Eventually(() => Task.FromResult(relay.Connections.Count > tries + 1));
        True(!stopping.IsCompleted);
        relay.Restore();
        await stopping;
        await site.DisposeAsync();

        using var client = Connect();
        Equal(ClaimState.Completed, (await client.InspectAsync($"penstock:idem:{site.Tenant}::1")).State);
    }
}
