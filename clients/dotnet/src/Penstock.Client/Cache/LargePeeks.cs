namespace Penstock;

/// <summary>Merges the concurrent reads of a large value, whose readers get the same array and must not change it.</summary>
/// <remarks>A reader joins only a fetch that has yet to start, and so never misses a write that came before it.</remarks>
internal sealed class LargePeeks
{
    // Has each key that is being fetched, and null if nobody waits for another round. Guarded by itself.
    private readonly Dictionary<string, TaskCompletionSource<CacheEntry>?> _next = [];

    // Values that slow readers may still hold, so that later rounds need not keep another copy.
    private readonly WeakReference<byte[]>?[] _recent = new WeakReference<byte[]>?[256];

    public Task<CacheEntry> ReadAsync(string key, Func<Task<CacheEntry>> fetch)
    {
        bool running;
        TaskCompletionSource<CacheEntry>? round;
        lock (_next)
        {
            running = _next.TryGetValue(key, out round);
            _next[key] = round ??= new(TaskCreationOptions.RunContinuationsAsynchronously);
        }
        if (!running)
        {
            _ = FetchAsync(key, fetch);
        }
        return round.Task;
    }

    private async Task FetchAsync(string key, Func<Task<CacheEntry>> fetch)
    {
        while (Take(key) is { } round)
        {
            try
            {
                var entry = await fetch().ConfigureAwait(false);
                round.SetResult(entry.Value is { } value ? entry with { Value = Reuse(key, value) } : entry);
            }
            catch (Exception e)
            {
                round.SetException(e);
            }
        }
    }

    private TaskCompletionSource<CacheEntry>? Take(string key)
    {
        lock (_next)
        {
            _next.Remove(key, out var round);
            if (round is not null)
            {
                _next[key] = null;
            }
            return round;
        }
    }

    private byte[] Reuse(string key, byte[] value)
    {
        ref var slot = ref _recent[(uint)key.GetHashCode(StringComparison.Ordinal) % _recent.Length];
        if (slot is { } recent && recent.TryGetTarget(out var known) && known.AsSpan().SequenceEqual(value))
        {
            return known;
        }
        slot = new(value);
        return value;
    }
}
