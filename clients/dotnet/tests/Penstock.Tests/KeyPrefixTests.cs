using Microsoft.AspNetCore.OutputCaching;
using Microsoft.Extensions.Caching.Distributed;

namespace Penstock.Tests;

internal static class KeyPrefixTests
{
    public static async Task ApplicationsKeepTheirKeysAndTagsApart()
    {
        var (tag, runs) = (Unique(), new Runs());
        Task<Site> Start(string prefix) => Site.StartAsync(
            app => app.MapGet("/", runs.Next).CacheResponse(options => (options.Ttl, options.Tags) = (Hour, [tag])),
            penstock => penstock.AddDistributedCache(prefix).AddOutputCacheStore(prefix).AddHybridCache(options => options.KeyPrefix = prefix));
        static T Of<T>(Site site)
            where T : notnull => site.Services.GetRequiredService<T>();
        async Task<int> Value(Site site, int fresh) => await Of<PenstockCache>(site).GetOrCreateAsync("k", _ => ValueTask.FromResult(fresh), tags: [tag]);
        await using var a = await Start(Unique());
        await using var b = await Start(Unique());

        await Of<IDistributedCache>(a).SetStringAsync("k", "a");
        Equal(("a", null), (await Of<IDistributedCache>(a).GetStringAsync("k"), await Of<IDistributedCache>(b).GetStringAsync("k")));

        await Of<IOutputCacheStore>(a).SetAsync("k", [1], [tag], Hour, default);
        await Of<IOutputCacheStore>(b).SetAsync("k", [2], [tag], Hour, default);
        await Of<IOutputCacheStore>(b).EvictByTagAsync(tag, default);
        True((await Of<IOutputCacheStore>(a).GetAsync("k", default), await Of<IOutputCacheStore>(b).GetAsync("k", default)) is ([1], null));

        Equal((1, 2), (await Value(a, 1), await Value(b, 2)));
        (await a.GetAsync("/")).Is(200, "1");
        var fresh = 2;
        foreach (var remove in new Func<PenstockCache, ValueTask>[] { cache => cache.RemoveAsync("k"), cache => cache.RemoveByTagAsync("*"), cache => cache.RemoveByTagAsync(tag) })
        {
            await remove(Of<PenstockCache>(a));
            Equal((++fresh, 2), (await Value(a, fresh), await Value(b, 0)));
        }
        (await a.GetAsync("/")).Is(200, "2");
    }
}
