using System.Runtime.InteropServices;

namespace Penstock;

/// <summary>
/// A map of up to 131,072 entries that never refuses one. A shard that is full forgets the quarter of its entries that is
/// worth least, and among equals the newest, so that a flood displaces only itself.
/// </summary>
internal sealed class BoundedTable<TKey, TValue>(Func<TValue?, double> worth)
    where TKey : notnull
{
    private const int ShardSize = 2048;

    // Each shard is its own lock.
    private readonly Dictionary<TKey, (TValue? Value, long Order)>[] _shards =
        [.. Enumerable.Range(0, 64).Select(_ => new Dictionary<TKey, (TValue?, long)>())];

    private long _added;

    public TValue? Get(TKey key)
    {
        var shard = ShardOf(key);
        lock (shard)
        {
            return shard.GetValueOrDefault(key).Value;
        }
    }

    public void Remove(TKey key)
    {
        var shard = ShardOf(key);
        lock (shard)
        {
            shard.Remove(key);
        }
    }

    public void Set(TKey key, TValue value) => Update(key, value, static (_, value) => value);

    /// <summary>Replaces the value of a key, which is the default if the key is new.</summary>
    public void Update<TState>(TKey key, TState state, Func<TValue?, TState, TValue> change)
    {
        var shard = ShardOf(key);
        lock (shard)
        {
            if (shard.Count >= ShardSize && !shard.ContainsKey(key))
            {
                Thin(shard);
            }
            ref var entry = ref CollectionsMarshal.GetValueRefOrAddDefault(shard, key, out var known);
            entry = (change(entry.Value, state), known ? entry.Order : Interlocked.Increment(ref _added));
        }
    }

    private void Thin(Dictionary<TKey, (TValue? Value, long Order)> shard)
    {
        foreach (var (key, _) in shard.OrderBy(entry => (worth(entry.Value.Value), -entry.Value.Order)).Take(ShardSize / 4).ToArray())
        {
            shard.Remove(key);
        }
    }

    private Dictionary<TKey, (TValue? Value, long Order)> ShardOf(TKey key) => _shards[(uint)key.GetHashCode() % _shards.Length];
}
