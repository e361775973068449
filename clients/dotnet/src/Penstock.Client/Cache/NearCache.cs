using System.Collections.Concurrent;
using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;

namespace Penstock;

/// <summary>
/// A time on both of the machine's clocks, because the monotonic one stands still while the machine is suspended and the wall
/// clock may be set back. The server counts leases in real time, so no <see cref="TimeProvider"/> stands in for them.
/// </summary>
internal readonly record struct Instant(TimeSpan Monotonic, long Wall)
{
    public static Instant Now => new(Stopwatch.GetElapsedTime(0), DateTime.UtcNow.Ticks);

    public Instant After(TimeSpan span) => new(Monotonic + span, Wall + span.Ticks);

    public bool IsBefore(Instant end) => Monotonic < end.Monotonic && Wall < end.Wall;
}

/// <summary>A read lease.</summary>
/// <param name="Holder">The server's name for this client, or zero.</param>
/// <param name="Until">When it ends.</param>
/// <param name="Round">Counts the renewals that have recalled something.</param>
internal sealed record NearLease(long Holder, Instant Until, long Round);

/// <summary>What the near cache had before a read was sent.</summary>
internal readonly record struct NearRead(string Key, byte[]? Value, long Version, NearLease Lease, Instant Began);

/// <summary>
/// Keeps copies of fresh cache entries. A copy is served without a round trip while it is on loan from the server and the client
/// has a read lease, which a <see cref="NearWatcher"/> renews. Otherwise it only saves sending the value again.
/// </summary>
internal sealed class NearCache(long limit)
{
    private const int Overhead = 192;

    // The part of the limit, one in this many bytes, that an entry may take and that is freed at a time.
    private const int Share = 8;

    private readonly ConcurrentDictionary<string, Copy> _copies = new();

    // Held to change _copies, _size or _lease.
    private readonly Lock _gate = new();
    private volatile NearLease _lease = new(0, default, 0);
    private long _size;
    private long _hits;

    public long Size => _size;

    /// <summary>Gets a value, which the caller must not change, if that needs no round trip.</summary>
    public bool TryServe(string key, Instant now, [NotNullWhen(true)] out byte[]? value)
    {
        var lease = _lease; // first, so that what it has recalled is gone
        if (!now.IsBefore(lease.Until) || !_copies.TryGetValue(key, out var copy) || copy.Holder != lease.Holder || !now.IsBefore(copy.Until))
        {
            value = null;
            return false;
        }
        if (!copy.Used)
        {
            copy.Used = true;
        }
        Interlocked.Increment(ref _hits);
        value = copy.Value;
        return true;
    }

    /// <summary>Returns the hits since the last call, for the server to count.</summary>
    public long TakeHits() => Interlocked.Exchange(ref _hits, 0);

    public NearRead Begin(string key)
    {
        var copy = _copies.GetValueOrDefault(key);
        return new(key, copy?.Value, copy?.Version ?? 0, _lease, Instant.Now);
    }

    /// <summary>Takes over the value that a read has found, and reports whether it did.</summary>
    public bool Keep(NearRead read, byte[] value, long version, TimeSpan lent)
    {
        if (version == 0 || SizeOf(read.Key, value) > limit / Share)
        {
            Forget(read);
            return false;
        }
        lock (_gate)
        {
            // A recall travels on another connection, and may have overtaken this reply.
            var until = lent > TimeSpan.Zero && read.Lease.Round == _lease.Round ? read.Began.After(lent) : default;
            var old = _copies.GetValueOrDefault(read.Key);
            _copies[read.Key] = new Copy(value, version, read.Lease.Holder, until) { Used = version == read.Version };
            _size += SizeOf(read.Key, value) - (old is null ? 0 : SizeOf(read.Key, old.Value));
            if (_size > limit)
            {
                MakeRoom();
            }
        }
        return true;
    }

    /// <summary>Drops the copy that a read has found to be of no use.</summary>
    public void Forget(NearRead read)
    {
        if (read.Version != 0)
        {
            lock (_gate)
            {
                Drop(read.Key);
            }
        }
    }

    /// <summary>Drops what was recalled, and takes on a lease.</summary>
    public void Renew(long holder, Instant until, IReadOnlyList<RespValue> recalled)
    {
        lock (_gate)
        {
            foreach (var key in recalled)
            {
                Drop(key.AsString());
            }
            _lease = new(holder, until, _lease.Round + Math.Sign(recalled.Count));
        }
    }

    /// <summary>Gives up the lease, and keeps the loans for the next one.</summary>
    public void Suspend()
    {
        lock (_gate)
        {
            _lease = _lease with { Until = default };
        }
    }

    private static long SizeOf(string key, byte[] value) => (2L * key.Length) + value.Length + Overhead;

    private void Drop(string key)
    {
        if (_copies.TryRemove(key, out var copy))
        {
            _size -= SizeOf(key, copy.Value);
        }
    }

    // A copy that was used since this last ran gets a second chance.
    private void MakeRoom()
    {
        while (true)
        {
            foreach (var (key, copy) in _copies)
            {
                if (_size <= limit - (limit / Share))
                {
                    return;
                }
                if (!copy.Used)
                {
                    Drop(key);
                }
                copy.Used = false;
            }
        }
    }

    private sealed record Copy(byte[] Value, long Version, long Holder, Instant Until)
    {
        public bool Used { get; set; }
    }
}
