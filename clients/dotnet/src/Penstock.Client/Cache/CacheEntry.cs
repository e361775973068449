namespace Penstock;

/// <summary>How to read the cache. The default claims a missing entry for 30 seconds and does not wait.</summary>
public readonly record struct CacheLookup
{
    internal static readonly TimeSpan DefaultFill = TimeSpan.FromSeconds(30);

    /// <summary>How long a claim lasts unless renewed. Zero means 30 seconds.</summary>
    public TimeSpan Fill { get; init; }

    /// <summary>How long to wait for another's fill instead of answering <see cref="EntryState.Busy"/>.</summary>
    public TimeSpan Wait { get; init; }

    /// <summary>Never claim or wait: answer a hit, a stale value without a token, or a miss.</summary>
    public bool Peek { get; init; }

    /// <summary>Treat a fresh or stale value as a kept copy, and so rebuild it.</summary>
    public bool Refresh { get; init; }

    /// <summary>Whether this is a plain peek whose value nobody changes, so that concurrent ones may share it.</summary>
    internal bool Shared { get; init; }
}

/// <summary>What a read of the cache found.</summary>
public enum EntryState
{
    /// <summary>The value is fresh.</summary>
    Hit,

    /// <summary>Use the value; with a token, also rebuild it.</summary>
    Stale,

    /// <summary>Rebuild the value, then fill or abandon.</summary>
    Fill,

    /// <summary>Another caller is rebuilding it.</summary>
    Busy,

    /// <summary>There is nothing to use. Only a peek gets this.</summary>
    Miss,
}

/// <summary>The answer to <see cref="PenstockClient.GetAsync"/>.</summary>
/// <param name="State">What was found.</param>
/// <param name="Value">The fresh or stale value. In the other states, an outdated copy that was kept for errors, or null.</param>
/// <param name="Token">The claim to rebuild the value if this caller got it, or zero.</param>
public readonly record struct CacheEntry(EntryState State, byte[]? Value, long Token);

/// <summary>A value to cache. It is fresh for <paramref name="Ttl"/>, then stale, then kept.</summary>
/// <param name="Value">Up to 16 MiB.</param>
/// <param name="Ttl">At least a millisecond.</param>
public readonly record struct CacheItem(ReadOnlyMemory<byte> Value, TimeSpan Ttl)
{
    /// <summary>How long it is then served at once while one caller rebuilds it.</summary>
    public TimeSpan Stale { get; init; }

    /// <summary>How long after that callers wait as on a miss, but are shown the copy.</summary>
    public TimeSpan Keep { get; init; }

    /// <summary>Up to 256 tags by which it can be invalidated.</summary>
    public IEnumerable<string>? Tags { get; init; }
}
