using Microsoft.Extensions.Caching.Hybrid;
using Microsoft.Extensions.Caching.Memory;

namespace Penstock;

internal static class EntryOptions
{
    /// <summary>Whether any of the flags is set.</summary>
    public static bool Has(this HybridCacheEntryOptions? options, HybridCacheEntryFlags flags) => ((options?.Flags ?? default) & flags) != 0;
}

/// <summary>The values that their callers keep from the server. Each is loaded once in this process, and stays in its memory.</summary>
internal sealed class LocalValues : IDisposable
{
    private readonly MemoryCache _entries = new(new MemoryCacheOptions());

    // Makes each change to _entries one step with the read that decides on it.
    private readonly Lock _gate = new();

    public byte[]? Find(string key, HybridCacheEntryOptions? options) =>
        !options.Has(HybridCacheEntryFlags.DisableLocalCacheRead) && _entries.Get<Entry>(key)?.Task is { IsCompleted: true } loaded ? loaded.Result : null;

    public async Task<byte[]> GetOrCreateAsync(
        string key, Func<Task<byte[]>> create, CacheItem terms, HybridCacheEntryOptions? options, CancellationToken cancellationToken)
    {
        var own = new Entry([.. terms.Tags ?? []]);
        while (Join(key, own, options) is var entry && entry != own)
        {
            if (await entry.Task.WaitAsync(cancellationToken) is { } shared)
            {
                return shared;
            }
        }

        byte[]? bytes = null;
        try
        {
            return bytes = await create();
        }
        finally
        {
            var keep = bytes is not null && !options.Has(HybridCacheEntryFlags.DisableLocalCacheWrite);
            End(key, own, keep ? options?.LocalCacheExpiration ?? terms.Ttl : TimeSpan.Zero);
            own.SetResult(bytes);
        }
    }

    /// <summary>Removes values, and loads in flight, whose results are then not kept.</summary>
    public void Remove(string[] keys, string[] tags)
    {
        lock (_gate)
        {
            var tagged = tags.Length == 0 ? [] : _entries.Keys.Where(key => _entries.Get<Entry>(key)?.Tags.Intersect(tags).Any() == true);
            foreach (var key in tagged.Concat(keys))
            {
                _entries.Remove(key);
            }
        }
    }

    public void Dispose() => _entries.Dispose();

    private Entry Join(string key, Entry own, HybridCacheEntryOptions? options)
    {
        lock (_gate)
        {
            return _entries.Get<Entry>(key) is { } entry && !(entry.Task.IsCompleted && options.Has(HybridCacheEntryFlags.DisableLocalCacheRead))
                ? entry
                : _entries.Set(key, own);
        }
    }

    private void End(string key, Entry own, TimeSpan lifetime)
    {
        lock (_gate)
        {
            if (_entries.Get<Entry>(key) != own)
            {
                return;
            }
            _entries.Remove(key);
            if (lifetime > TimeSpan.Zero)
            {
                _entries.Set(key, own, lifetime < CacheControl.Longest ? lifetime : CacheControl.Longest);
            }
        }
    }

    /// <summary>Ends with null if the load fails, and one waiter then takes over.</summary>
    private sealed class Entry(string[] tags) : TaskCompletionSource<byte[]?>(TaskCreationOptions.RunContinuationsAsynchronously)
    {
        public string[] Tags => tags;
    }
}
