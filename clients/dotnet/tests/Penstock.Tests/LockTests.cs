using System.Threading.Channels;
using Microsoft.Extensions.Options;

namespace Penstock.Tests;

internal static class LockTests
{
    public static async Task AWaitEndsAndAnOutageIsNeverHeld()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        var key = Unique();
        var first = await client.LockAsync(key);
        await Throws<TimeoutException>(() => client.LockAsync(key, new LeaseRequest { Wait = TimeSpan.FromMilliseconds(20) }));

        var next = client.LockAsync(key);
        True(await first.ReleaseAsync() && await first.ReleaseAsync());
        var second = await next;
        True(second.Fence > first.Fence);
        await client.ExecuteAsync("DEL", [key]);
        True(!await second.ReleaseAsync());

        relay.Cut();
        await Fails(PenstockError.Unavailable, () => client.TryLockAsync(key));
    }

    public static async Task ALeaderThatLosesItsLockStandsAgain()
    {
        var (time, key, terms) = (new ManualTime(), Unique(), Channel.CreateUnbounded<long>());
        using var client = Connect(configure: Timeless, time: time);
        using var stop = new CancellationTokenSource();
        var candidacy = client.LeadAsync(key, (fence, cancel) => Hold(terms, fence, cancel), new LeaseRequest(Hour), stop.Token);
        var first = await terms.Reader.ReadAsync();
        Equal(null, await client.TryLockAsync(key));

        await client.ExecuteAsync("DEL", [key]);
        time.Advance(Hour / 3);
        await Eventually(() => Task.FromResult(terms.Reader.Count > 0 || Tick(time)));
        True(await terms.Reader.ReadAsync() > first);

        await stop.CancelAsync();
        await candidacy;
        await using var free = await client.TryLockAsync(key);
        True(free is not null);
    }

    public static async Task AHostThatStopsHandsOverTheLead()
    {
        var (key, terms) = (Unique(), Channel.CreateUnbounded<long>());
        Task<Site> Start() => Site.StartAsync(_ => { }, p => p.Services.AddPenstockLeader(key, (fence, _, cancel) => Hold(terms, fence, cancel), Hour));
        var one = await Start();
        var first = await terms.Reader.ReadAsync();
        await using var other = await Start();
        Equal(0, terms.Reader.Count);
        await one.DisposeAsync();
        True(await terms.Reader.ReadAsync() > first);
    }

    public static async Task RequestsTakeTurnsOnAResource()
    {
        var (name, fences, inside) = (Unique(), new List<long>(), 0);
        await using var site = await Site.StartAsync(app => app.MapGet("/{from}/{to}", async (HttpContext context) =>
        {
            Equal(1, Interlocked.Increment(ref inside));
            fences.Add(context.GetFence(name + ":a"));
            await context.RequestServices.GetRequiredService<PenstockClient>().PingAsync();
            return Interlocked.Decrement(ref inside);
        }).RequireLock(name + ":{from}").RequireLock(name + ":{to}"), penstock => penstock.AddLocks(options => options.Wait = Patience));

        string[] paths = ["/a/b", "/b/a", "/a/a"];
        await Times(6, async i => (await site.GetAsync(paths[i % 3])).Is(200));
        True(fences.Count == 6 && fences.SequenceEqual(fences.Distinct().Order()));
    }

    public static async Task ALockAndACachedValueOfOneNameAreIndependent()
    {
        var loads = new Runs();
        ValueTask<int> Load(string id, PenstockCache cache) => cache.GetOrCreateAsync("order:" + id, _ => ValueTask.FromResult(loads.Next()));
        await using var site = await Site.StartAsync(app =>
        {
            app.MapGet("/{id}", Load);
            app.MapGet("/{id}/locked", async (string id, PenstockCache cache, PenstockClient client) =>
                $"{await Load(id, cache)} {await client.TryLockAsync("order:" + id) is null}").RequireLock("order:{id}", options => options.Wait = Patience);
        });

        var (cachedFirst, lockedFirst) = (Unique(), Unique());
        (await site.GetAsync($"/{cachedFirst}")).Is(200, "1");
        (await site.GetAsync($"/{cachedFirst}/locked")).Is(200, "1 True");
        (await site.GetAsync($"/{lockedFirst}/locked")).Is(200, "2 True");
        (await site.GetAsync($"/{lockedFirst}/locked")).Is(200, "2 True");
        (await site.GetAsync($"/{lockedFirst}")).Is(200, "2");
    }

    public static async Task EverySpellingOfAResourceTakesTurns()
    {
        var name = Unique();
        await using var site = await Site.StartAsync(app =>
            app.MapGet("/{id:int}", (HttpContext context) => context.GetFence() > 0).RequireLock(name + ":{id}", options => options.Wait = TimeSpan.Zero));
        using var client = Connect();

        foreach (var id in new[] { "7", "07" })
        {
            await using var held = await client.LockAsync($"{name}:{id}");
            (await site.GetAsync("/07")).IsProblem(Problem.ResourceBusy);
        }
        await Eventually(async () => await site.GetAsync("/07") is { Status: 200, Body: "true" });
    }

    public static async Task ARefusalRunsNothingAndFreesTheIdempotencyKey()
    {
        var (id, runs) = (Unique(), new Runs());
        using var relay = new Relay();
        await using var site = await Site.StartAsync(app =>
        {
            app.MapPost("/orders/{id}", [RequireLock("order:{id}", WaitSeconds = 0)] () => runs.Next()).RequireIdempotency();
            app.MapGet("/orders/{id}", runs.Next).RequireLock("order:{id}");
            app.MapGet("/unnamed", runs.Next).RequireLock("order:{id}");
        }, server: relay.Address);
        using var client = Connect();

        await using (await client.LockAsync("order:" + id))
        {
            (await site.PostAsync("/orders/" + id, "1")).IsProblem(Problem.ResourceBusy).Has("Retry-After", "1");
        }
        (await site.PostAsync("/orders/" + id, "1")).Is(200, "1");
        (await site.GetAsync("/unnamed")).IsProblem(Problem.Misconfigured);
        relay.Cut();
        (await site.GetAsync("/orders/" + id)).IsProblem(Problem.Unavailable);
        Equal(1, runs.Count);

        Contains("braces", (await Throws<OptionsValidationException>(() => Site.StartAsync(app => app.MapGet("/", () => "").RequireLock("a:{id")))).Message);
    }

    public static async Task ALostLockCancelsTheHandlerAndIsNoSuccess()
    {
        var (time, key, cancelled) = (new ManualTime(), Unique(), false);
        await using var site = await Site.StartAsync(app => app.MapGet("/", async (PenstockClient client, CancellationToken cancel) =>
        {
            await client.ExecuteAsync("DEL", [key], cancel);
            time.Advance(Hour / 3);
            await Task.Delay(Patience, cancel).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            cancelled = cancel.IsCancellationRequested;
        }).RequireLock(key, options => options.Ttl = Hour), penstock => penstock.Services.AddSingleton<TimeProvider>(time).AddPenstockClient(Timeless));

        (await site.GetAsync("/")).Is(500);
        True(cancelled);
    }

    private static Task Hold(Channel<long> terms, long fence, CancellationToken cancel)
    {
        terms.Writer.TryWrite(fence);
        return Task.Delay(Timeout.Infinite, cancel);
    }
}
