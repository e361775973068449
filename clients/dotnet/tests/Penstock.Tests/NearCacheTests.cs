using System.Text;
using Microsoft.Extensions.Caching.Hybrid;

namespace Penstock.Tests;

internal static class NearCacheTests
{
    public static async Task AnInvalidationOutwaitsAHolderThatIsCutOff()
    {
        using var relay = new Relay();
        using PenstockClient holder = Connect(relay.Address), writer = Connect();
        Func<string, Task>[] changes =
        [
            key => writer.InvalidateAsync([key]),
            key => writer.InvalidateAsync(tags: [key]),
            key => writer.PutAsync(key, Item("new", key)),
            key => writer.ExecuteAsync("DEL", [key]),
        ];
        foreach (var change in changes)
        {
            var key = await LentAsync(holder, writer);
            relay.HoldReplies();
            await change(key);
            True(!holder.TryGetNear(key, out _));
            relay.Restore();
            True(Text(await holder.GetAsync(key, new CacheLookup { Peek = true })) != "old");
        }
    }

    public static async Task ARecallReachesAHolderThatGoesOnReading()
    {
        await using Site a = await Site.StartAsync(_ => { }), b = await Site.StartAsync(_ => { });
        var (reader, writer) = (a.Services.GetRequiredService<HybridCache>(), b.Services.GetRequiredService<HybridCache>());
        var key = Unique();
        async Task<int> Read() => await reader.GetOrCreateAsync(key, _ => ValueTask.FromResult(-1), tags: ["numbers"]);
        for (var i = 0; i < 10; i++)
        {
            await writer.SetAsync(key, i);
            await Eventually(async () =>
            {
                Equal(i, await Read());
                return a.Services.GetRequiredService<PenstockClient>().TryGetNear(key, out _);
            });
            Equal(i, await Read());
        }
        await Throws<ArgumentException>(async () => await reader.GetOrCreateAsync(key, _ => ValueTask.FromResult(0), tags: [""]));
    }

    public static async Task ACallerCannotChangeTheCopy()
    {
        using var client = Connect();
        var key = await LentAsync(client, client);
        Array.Clear((await client.GetAsync(key)).Value!);
        Equal("old", Text(await client.GetAsync(key)));
    }

    public static void ALeaseEndsByEitherClock()
    {
        var (near, now) = (new NearCache(1 << 20), Instant.Now);
        near.Renew(7, now.After(Hour), []);
        near.Keep(near.Begin("k"), [1], 1, 2 * Hour);
        True(near.TryServe("k", now, out _));
        True(!near.TryServe("k", now with { Wall = now.After(Hour).Wall }, out _), "whether it is served after a suspension");
        True(!near.TryServe("k", now.After(Hour) with { Wall = now.Wall }, out _), "whether it is served after the clock was set back");
    }

    public static void AReplyThatARecallHasOvertakenIsNoLoan()
    {
        var near = new NearCache(1 << 20);
        near.Renew(7, Instant.Now.After(Hour), []);
        var read = near.Begin("k");
        near.Renew(7, Instant.Now.After(Hour), [new RespValue(RespKind.Text, "k"u8.ToArray())]);
        near.Keep(read, [1], 1, Hour);
        True(!near.TryServe("k", Instant.Now, out _));
    }

    public static void ItKeepsToItsSize()
    {
        var near = new NearCache(64 << 10);
        for (var i = 0; i < 1000; i++)
        {
            True(near.Keep(near.Begin($"k{i}"), new byte[1000], 1, Hour) && near.Size <= 64 << 10);
        }
        True(!near.Keep(near.Begin("large"), new byte[16 << 10], 1, Hour));
    }

    /// <summary>Returns a new key, whose value "old" the holder serves by itself.</summary>
    private static async Task<string> LentAsync(PenstockClient holder, PenstockClient writer)
    {
        var key = Unique();
        await writer.PutAsync(key, Item("old", key));
        await Eventually(async () =>
        {
            var entry = await holder.GetAsync(key);
            Equal("old", Text(entry));
            Array.Clear(entry.Value!);
            return holder.TryGetNear(key, out _);
        });
        return key;
    }

    private static CacheItem Item(string value, string tag) => new(Encoding.UTF8.GetBytes(value), Hour) { Tags = [tag] };

    private static string Text(CacheEntry entry) => Encoding.UTF8.GetString(entry.Value ?? []);
}
