using System.Buffers;
using System.Security.Cryptography.X509Certificates;
using System.Text.Json.Serialization;
using Microsoft.AspNetCore.DataProtection;
using Microsoft.AspNetCore.OutputCaching;
using Microsoft.Extensions.Caching.Distributed;
using Microsoft.Extensions.Caching.Hybrid;

namespace Penstock.Tests;

/// <summary>The framework's caching abstractions, through the framework's own users where it has them.</summary>
internal static class StoreTests
{
    public static async Task HybridCacheLoadsOnceAcrossInstances()
    {
        await using Site a = await Site.StartAsync(_ => { }), b = await Site.StartAsync(_ => { });
        var (key, tag, runs, finish) = (Unique(), Unique(), new Runs(), Signal());
        Task<(int Run, string Name)> Get(Site site) => Hybrid(site).GetOrCreateAsync(key, async _ =>
        {
            var run = runs.Next();
            await finish.Task;
            return (run, "valve");
        }, tags: [tag]).AsTask();

        var all = Times(200, i => Get(i % 2 == 0 ? a : b));
        await Eventually(() => Task.FromResult(runs.Count > 0));
        finish.SetResult();
        True((await all).All(value => value == (1, "valve")));

        await Hybrid(a).RemoveByTagAsync(tag);
        Equal(2, (await Get(b)).Run);
        await Hybrid(b).RemoveAsync(key);
        Equal(3, (await Get(a)).Run);
        await Hybrid(a).SetAsync(key, (9, "set"));
        Equal((9, "set"), await Get(b));
    }

    public static async Task ARemovalBeatsALoadInFlight()
    {
        await using var site = await Site.StartAsync(_ => { });
        var (key, tag, read, finish) = (Unique(), Unique(), Signal(), Signal());
        var old = Hybrid(site).GetOrCreateAsync(key, async _ =>
        {
            read.SetResult();
            await finish.Task;
            return "v1";
        }, tags: [tag]);
        await read.Task;

        await Hybrid(site).RemoveByTagAsync(tag);
        var later = Hybrid(site).GetOrCreateAsync(key, _ => ValueTask.FromResult("v2"), tags: [tag]);
        finish.SetResult();
        Equal(("v1", "v2"), (await old, await later));
    }

    public static async Task OneWaiterTakesOverFromACancelledLoad()
    {
        await using var site = await Site.StartAsync(_ => { });
        using var cancel = new CancellationTokenSource();
        var (key, runs) = (Unique(), new Runs());
        Task<int> Get(CancellationToken token) => Hybrid(site).GetOrCreateAsync(key, async stop =>
        {
            var run = runs.Next();
            await Task.Delay(run == 1 ? Timeout.Infinite : 0, stop);
            return run;
        }, cancellationToken: token).AsTask();

        var first = Get(cancel.Token);
        await Eventually(() => Task.FromResult(runs.Count == 1));
        var waiters = Times(20, _ => Get(default));
        await cancel.CancelAsync();
        await Throws<OperationCanceledException>(() => first);
        True((await waiters).All(run => run == 2));
    }

    public static async Task FlagsAndAChangeOfTypeAreHonoured()
    {
        await using var site = await Site.StartAsync(_ => { });
        var key = Unique();
        ValueTask<T> Get<T>(T created, HybridCacheEntryFlags flags = default) =>
            Hybrid(site).GetOrCreateAsync(key, _ => ValueTask.FromResult(created), new HybridCacheEntryOptions { Flags = flags });

        Equal(0, await Get(1, HybridCacheEntryFlags.DisableUnderlyingData));
        Equal(2, await Get(2, HybridCacheEntryFlags.DisableDistributedCacheWrite | HybridCacheEntryFlags.DisableLocalCacheWrite));
        Equal((3, 3), (await Get(3), await Get(4)));
        Equal((5, 5), (await Get(5, HybridCacheEntryFlags.DisableDistributedCacheRead), await Get(6)));
        Equal(("text", "text"), (await Get("text"), await Get("other")));
    }

    public static async Task ValuesKeptFromTheServerAreLoadedOnceInTheProcess()
    {
        await using Site a = await Site.StartAsync(_ => { }), b = await Site.StartAsync(_ => { });
        var (key, tag, runs, finish) = (Unique(), Unique(), new Runs(), Signal());
        Task<int> Get(Site site) => Hybrid(site).GetOrCreateAsync(key, async _ =>
        {
            await finish.Task;
            return runs.Next();
        }, new HybridCacheEntryOptions { Flags = HybridCacheEntryFlags.DisableDistributedCache }, [tag]).AsTask();

        var all = Times(20, _ => Get(a));
        finish.SetResult();
        True((await all).All(run => run == 1));
        Equal((1, 2), (await Get(a), await Get(b)));
        await Hybrid(a).RemoveByTagAsync(tag);
        Equal(3, await Get(a));
        await Hybrid(a).RemoveAsync(key);
        Equal(4, await Get(a));
    }

    public static async Task TheWildcardTagRemovesEveryValue()
    {
        // On a server where no other test keeps values.
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.Services.Configure<PenstockClientOptions>(TrustSecureServer));
        var key = Unique();
        await Hybrid(site).SetAsync(key, "old");
        await Hybrid(site).RemoveByTagAsync("*");
        Equal("new", await Hybrid(site).GetOrCreateAsync(key, _ => ValueTask.FromResult("new")));
    }

    public static async Task AMissAndAHitGiveTheSameValue()
    {
        await using var site = await Site.StartAsync(_ => { });
        var key = Unique();
        for (var i = 0; i < 2; i++)
        {
            var account = await Hybrid(site).GetOrCreateAsync(key, _ => ValueTask.FromResult(Account.With(42)));
            Equal((42, 0), (account.Balance, account.Unsaved));
        }
    }

    public static async Task BlockingCallsReturnOnADispatcher()
    {
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.AddDistributedCache());
        var (cache, key) = (site.Services.GetRequiredService<IDistributedCache>(), Unique());
        await Microsoft.AspNetCore.Components.Dispatcher.CreateDefault().InvokeAsync(() =>
        {
            cache.SetString(key, "v", new DistributedCacheEntryOptions { SlidingExpiration = Hour });
            cache.Refresh(key);
            Equal("v", cache.GetString(key));
            cache.Remove(key);
        });
    }

    public static async Task ASilentServerCostsTheOutputCacheOneTimeout()
    {
        using var relay = new Relay();
        var time = new ManualTime();
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", Unique).CacheOutput(policy => policy.Expire(Hour)),
            penstock => penstock.AddOutputCacheStore().Services.AddOutputCache()
                .AddSingleton<TimeProvider>(time).Configure<PenstockClientOptions>(Timeless),
            relay.Address,
            app => app.UseOutputCache());
        var store = site.Services.GetRequiredService<IOutputCacheStore>();
        await site.Services.GetRequiredService<PenstockClient>().PingAsync();

        relay.HoldReplies();
        var read = store.GetAsync(Unique(), default);
        time.Advance(Patience);
        Equal(null, await read);
        var during = (await site.GetAsync("/")).Is(200); // the clock stands still, so this waits for nothing
        relay.Restore();
        await Eventually(async () => (await site.GetAsync("/")) is var after && after.Body != during.Body && after["Age"] is not null);
    }

    public static async Task AStaleValueIsRebuiltInItsOwnScope()
    {
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock
            .AddHybridCache(options => (options.Ttl, options.StaleWhileRevalidate) = (TimeSpan.FromMilliseconds(1), Hour))
            .Services.AddScoped<Scoped>());
        var (key, runs, finish) = (Unique(), new Runs(), Signal());
        ValueTask<string> Get() => site.Services.GetRequiredService<PenstockCache>().GetOrCreateInScopeAsync(key, async (services, _) =>
        {
            var (run, scoped) = (runs.Next(), services.GetRequiredService<Scoped>());
            await (run == 1 ? Task.CompletedTask : finish.Task);
            return $"{run > 1} {scoped.Disposed}";
        });

        await Eventually(async () => await Get() == "False False" && runs.Count == 2);
        finish.SetResult();
        await Eventually(async () => await Get() == "True False");
    }

    public static async Task AKeptValueStandsInForAFailure()
    {
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.AddHybridCache(options => options.StaleIfError = Hour));
        var (key, runs) = (Unique(), new Runs());
        Task<string> Get() => Hybrid(site).GetOrCreateAsync<string>(key, _ => throw new IOException($"run {runs.Next()}")).AsTask();

        await Hybrid(site).SetAsync(key, "kept", new HybridCacheEntryOptions { Expiration = TimeSpan.FromMilliseconds(1) });
        await Eventually(async () => await Get() == "kept" && runs.Count > 0);
        await Hybrid(site).RemoveAsync(key);
        await Throws<IOException>(Get);
    }

    public static async Task InAnOutageLoadsRunOneAtATime()
    {
        using var relay = new Relay();
        relay.Cut();
        await using var site = await Site.StartAsync(_ => { }, server: relay.Address);
        var (key, inside) = (Unique(), 0);
        var values = await Times(30, _ => Hybrid(site).GetOrCreateAsync(key, async _ =>
        {
            var together = Interlocked.Increment(ref inside);
            await Task.Yield();
            Interlocked.Decrement(ref inside);
            return together;
        }).AsTask());
        True(values.All(together => together == 1));
        await Fails(PenstockError.Unavailable, () => Hybrid(site).RemoveAsync(key).AsTask());
    }

    public static async Task DistributedEntriesSlideUpToTheirAbsoluteExpiry()
    {
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.AddDistributedCache());
        using var client = Connect();
        var (cache, key) = ((IBufferDistributedCache)site.Services.GetRequiredService<IDistributedCache>(), Unique());
        var stored = "penstock:distributed:" + key;
        async Task<long> MinutesAfter(Func<Task> touch)
        {
            await client.ExecuteAsync("EXPIRE", [stored, 600]);
            await touch();
            return (long)Math.Ceiling((await client.ExecuteAsync("TTL", [stored])).AsInt64() / 600.0) * 10;
        }

        await cache.SetStringAsync(key, "v", new DistributedCacheEntryOptions { SlidingExpiration = Hour });
        Equal(60, await MinutesAfter(() => cache.RefreshAsync(key)));
        Equal(60, await MinutesAfter(() => cache.GetAsync(key)));
        await cache.SetStringAsync(key, "v", new DistributedCacheEntryOptions { SlidingExpiration = Hour, AbsoluteExpirationRelativeToNow = Hour / 2 });
        Equal(30, await MinutesAfter(() => cache.GetAsync(key)));

        var buffer = new ArrayBufferWriter<byte>();
        cache.Set(key, new ReadOnlySequence<byte>([]), new DistributedCacheEntryOptions());
        True(cache.TryGet(key, buffer) && buffer.WrittenCount == 0 && (await client.ExecuteAsync("TTL", [stored])).AsInt64() == -1);
        cache.Remove(key);
        cache.Refresh(key);
        True(cache.Get(key) is null && !await cache.TryGetAsync(key, buffer));
        await Throws<ArgumentOutOfRangeException>(
            () => cache.SetAsync(key, [1], new DistributedCacheEntryOptions { AbsoluteExpiration = DateTimeOffset.UnixEpoch }));
    }

    public static async Task ASessionMovesBetweenInstances()
    {
        var ring = Unique();
        Task<Site> Start() => Site.StartAsync(
            app => app.MapGet("/", (HttpContext context) =>
            {
                context.Session.SetInt32("visits", (context.Session.GetInt32("visits") ?? 0) + 1);
                return Results.Ok(context.Session.GetInt32("visits"));
            }),
            penstock => penstock.AddDistributedCache().AddKeyRing(ring).Services.AddSession(),
            pipeline: app => app.UseSession());
        await using Site a = await Start(), b = await Start();
        using var client = Connect();

        var cookie = "Cookie: " + (await a.GetAsync("/")).Is(200, "1")["Set-Cookie"]!.Split(';')[0];
        (await b.GetAsync("/", cookie)).Is(200, "2");
        (await a.GetAsync("/", cookie)).Is(200, "3");
        Contains("<key ", (await client.ExecuteAsync("GET", ["penstock:keyring:" + ring])).AsString());
        Equal("secret", b.Services.GetDataProtector("test").Unprotect(a.Services.GetDataProtector("test").Protect("secret")));
    }

    public static async Task TheOutputCacheKeepsNobodysLimitHeaders()
    {
        var runs = 0;
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", () => $"run {++runs}").CacheOutput(policy => policy.Expire(Hour))
                .RequireLimit(Unique(), options => (options.Limits, options.LegacyHeaders) = ([Daily("day", 1000)], true)),
            penstock => penstock.Services.AddOutputCache(),
            pipeline: app => app.UsePenstock().UseOutputCache());

        (await site.GetAsync("/")).Is(200, "run 1").Has("X-RateLimit-Remaining", "999");
        var hit = (await site.GetAsync("/")).Is(200, "run 1").Has("X-RateLimit-Remaining", "998");
        Equal("r=998", hit["RateLimit"]?.Split(';')[1]);
    }

    public static async Task TheOutputCacheIsSharedAndEvictedByTag()
    {
        var (runs, tag, host) = (new Runs(), Unique(), $"Host: {Unique()}.example");
        Task<Site> Start() => Site.StartAsync(
            app => app.MapGet("/", () => runs.Next()).CacheOutput(policy => policy.Tag(tag).Expire(Hour)),
            penstock => penstock.AddOutputCacheStore().Services.AddOutputCache(),
            pipeline: app => app.UseOutputCache());
        await using Site a = await Start(), b = await Start();

        (await a.GetAsync("/", host)).Is(200, "1");
        (await b.GetAsync("/", host)).Is(200, "1");
        await b.Services.GetRequiredService<IOutputCacheStore>().EvictByTagAsync(tag, default);
        (await a.GetAsync("/", host)).Is(200, "2");
    }

    private static HybridCache Hybrid(Site site) => site.Services.GetRequiredService<HybridCache>();

    private static void TrustSecureServer(PenstockClientOptions options)
    {
        (options.Address, options.AccessKey) = (Setting("SECURE_SERVER"), Setting("KEY"));
        options.ConfigureTls = tls => tls.CertificateChainPolicy = new X509ChainPolicy
        {
            TrustMode = X509ChainTrustMode.CustomRootTrust,
            CustomTrustStore = { X509CertificateLoader.LoadCertificateFromFile(Setting("CA")) },
            RevocationMode = X509RevocationMode.NoCheck,
        };
    }

    private sealed class Account
    {
        public int Balance { get; private set; }

        [JsonIgnore]
        public int Unsaved { get; set; }

        public static Account With(int balance) => new() { Balance = balance, Unsaved = balance };
    }
}
