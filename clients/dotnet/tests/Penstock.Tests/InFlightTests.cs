using System.Text;

namespace Penstock.Tests;

/// <summary>Large requests and answers take bounded memory, and hold up no small call.</summary>
internal static class InFlightTests
{
    private static readonly string Large = string.Concat(Enumerable.Repeat("0123456789", 30_000));

    public static void WhoeverHoldsTheMostIsRefusedOrEvictedFirst()
    {
        var (pool, evicted) = (new Pool("test", 100), "");
        int Take(string client, long size) =>
            Enumerable.Range(0, 20).TakeWhile(_ => new Pool.Hold(pool, client) { OnEvicted = () => evicted += client }.Try(size)).Count();

        Equal((5, 3), (Take("a", 10), Take("b", 10)));
        True(new Pool.Hold(pool, "c").Try(25));
        Equal("a", evicted);
    }

    // The pools are the process's, so this uses up only the share of its own tenant.
    public static async Task AHandlerThatHasRunKeepsItsRecordWithoutRoom()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app => app.MapPost("/", async (HttpRequest request) =>
        {
            runs.Next();
            return Results.Text(Large + await new StreamReader(request.Body).ReadToEndAsync());
        }).RequireIdempotency());
        using var memory = new Pool.Hold(InFlight.Bodies, site.Tenant);
        memory.Force(InFlight.Bodies.Bound / 2);
        using (var disk = new Pool.Hold(InFlight.Spill, site.Tenant))
        {
            disk.Force(InFlight.Spill.Bound * 3 / 4);
            memory.Force(InFlight.Bodies.Bound * 3 / 4);
            (await site.PostAsync("/", "upload", Large)).IsProblem(InFlight.NoRoom);
            (await site.PostAsync("/", "payment")).Is(200, Large + "{}");
        }

        (await site.PostAsync("/", "payment")).Is(200, Large + "{}").Has("Idempotent-Replayed", "true");
        (await site.PostAsync("/", "upload", Large)).Is(200, Large + Large);
        (await site.PostAsync("/", "upload", Large)).Is(200, Large + Large).Has("Idempotent-Replayed", "true");
        (await site.PostAsync("/", "upload", Large + "!")).IsProblem(Problem.KeyReused);
        Equal(2, runs.Count);
    }

    public static async Task ALargePageBypassesTheCacheWithoutRoom()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app => app.MapGet("/", () => runs.Next() + Large).CacheResponse(options => (options.Ttl, options.PerTenant) = (Hour, true)));
        using var room = new Pool.Hold(InFlight.Pages, site.Tenant);
        foreach (var (full, run) in new[] { (true, 1), (false, 2), (false, 2), (true, 3) })
        {
            room.Force(full ? InFlight.Pages.Bound * 3 / 4 : 0);
            await Eventually(async () => (await site.GetAsync("/")).Is(200).Body == run + Large);
        }
    }

    public static async Task SmallCallsPassLargeOnes()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        var (key, value) = (Unique(), Encoding.UTF8.GetBytes(Large));
        await client.PutAsync(key, new CacheItem(value, Hour));
        await client.CompleteAsync(key + "r", (await client.BeginAsync(key + "r")).Token, value);

        relay.HoldReplies(largerThan: 1000);
        var peeks = Times(5, _ => client.GetAsync(key, new CacheLookup { Peek = true, Shared = true }));
        var (replay, raw, text) = (client.BeginAsync(key + "r"), client.ExecuteAsync("GET", [key]), client.ReadStringAsync(Unique(), default));
        await relay.Holding.Task;
        await client.PingAsync();
        Equal(ClaimState.Acquired, (await client.BeginAsync(Unique())).State);
        Equal(0, (await text).AsBytes().Length);

        relay.Restore();
        Equal(1, (await peeks).Select(entry => entry.Value).Distinct().Count());
        Equal((Large, Large), (Encoding.UTF8.GetString((await peeks)[0].Value!), (await raw).AsString()));
        Equal(value.Length, (await replay).Result.Length);
        Equal(value.Length, (await client.ReadStringAsync(key, default)).AsBytes().Length);
    }
}
