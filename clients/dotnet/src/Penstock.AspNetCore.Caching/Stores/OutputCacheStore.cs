using Microsoft.AspNetCore.OutputCaching;

namespace Penstock;

/// <summary>Keeps the entries of the built-in output cache. Its tags are the server's own, so any purge reaches them.</summary>
internal sealed class OutputCacheStore(PenstockClient client) : IOutputCacheStore
{
    public async ValueTask<byte[]?> GetAsync(string key, CancellationToken cancellationToken) =>
        await client.GetAsync(KeyOf(key), new CacheLookup { Peek = true }, cancellationToken) is { State: EntryState.Hit } entry ? entry.Value : null;

    public ValueTask SetAsync(string key, byte[] value, string[]? tags, TimeSpan validFor, CancellationToken cancellationToken) =>
        new(client.PutAsync(
            KeyOf(key), new CacheItem(value, validFor < CacheControl.Longest ? validFor : CacheControl.Longest) { Tags = tags }, cancellationToken));

    public ValueTask EvictByTagAsync(string tag, CancellationToken cancellationToken) => new(client.InvalidateAsync(null, [tag], cancellationToken));

    private static string KeyOf(string key) => "penstock:output:" + KeyPart.Escape(key);
}
