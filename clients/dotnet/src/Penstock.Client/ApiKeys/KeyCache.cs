using System.Collections.Concurrent;

namespace Penstock;

/// <summary>Verifies API keys without a round trip, yet refuses a revoked one within a second.</summary>
/// <remarks>
/// The server has a version, which changes with every revocation or rotation. An answer counts while it is recent, or while a
/// recent reading shows the version that was known before the answer was asked for. Requests renew that reading in the background.
/// </remarks>
internal sealed class KeyCache(TimeProvider time, Func<string, CancellationToken, Task<ApiKey?>> verify, Func<Task<long>> readVersion)
{
    private const int MaxEntries = 1 << 16;

    private static readonly TimeSpan Trust = TimeSpan.FromMilliseconds(900);
    private static readonly TimeSpan RenewAfter = TimeSpan.FromMilliseconds(200);
    private static readonly TimeSpan Recheck = TimeSpan.FromMinutes(1); // so that the server sees that a key is in use
    private static readonly TimeSpan MaxAge = TimeSpan.FromHours(1);
    private static readonly TimeSpan ClockMargin = TimeSpan.FromMinutes(5); // this close to an expiry, only the server's clock counts

    private readonly ConcurrentDictionary<string, Entry> _entries = new(StringComparer.Ordinal);
    private volatile Reading? _version;
    private int _renewing;
    private int _added;

    public async ValueTask<ApiKey?> VerifyAsync(string digest, CancellationToken cancellationToken)
    {
        var latest = _version;
        if ((latest is null || time.GetElapsedTime(latest.Asked) > RenewAfter) && Interlocked.Exchange(ref _renewing, 1) == 0)
        {
            _ = RenewAsync();
        }
        if (!_entries.TryGetValue(digest, out var entry) || !Counts(entry, latest))
        {
            return await AskAsync(digest, cancellationToken).ConfigureAwait(false);
        }
        if (time.GetElapsedTime(entry.Asked) > Recheck && entry.BeginRecheck())
        {
            _ = RecheckAsync(digest);
        }
        return entry.Key;
    }

    public void Forget()
    {
        _entries.Clear();
        Volatile.Write(ref _added, 0);
    }

    private bool Counts(Entry entry, Reading? latest)
    {
        var age = time.GetElapsedTime(entry.Asked);
        if (entry.Key.Expires - time.GetUtcNow() is { } left && left < ClockMargin)
        {
            return age < Trust && left > TimeSpan.Zero;
        }
        return age < Trust
            || (age < MaxAge && latest is not null && entry.Under?.Version == latest.Version && time.GetElapsedTime(latest.Asked) < Trust);
    }

    private async Task<ApiKey?> AskAsync(string digest, CancellationToken cancellationToken)
    {
        var (under, asked) = (_version, time.GetTimestamp());
        if (await verify(digest, cancellationToken).ConfigureAwait(false) is not { } key)
        {
            _entries.TryRemove(digest, out _);
            return null;
        }
        if (!_entries.ContainsKey(digest) && Interlocked.Increment(ref _added) > MaxEntries)
        {
            Forget();
        }
        _entries[digest] = new Entry(key, asked, under);
        return key;
    }

    private async Task RenewAsync()
    {
        try
        {
            var asked = time.GetTimestamp();
            _version = new Reading(await readVersion().ConfigureAwait(false), asked);
        }
        catch (Exception e) when (e is PenstockException or ObjectDisposedException)
        {
            // Requests now ask for themselves, and meet the failure.
        }
        finally
        {
            Volatile.Write(ref _renewing, 0);
        }
    }

    private async Task RecheckAsync(string digest)
    {
        try
        {
            await AskAsync(digest, CancellationToken.None).ConfigureAwait(false);
        }
        catch (Exception e) when (e is PenstockException or ObjectDisposedException)
        {
            _entries.TryRemove(digest, out _);
        }
    }

    private sealed record Reading(long Version, long Asked);

    private sealed record Entry(ApiKey Key, long Asked, Reading? Under)
    {
        private int _rechecking;

        public bool BeginRecheck() => Interlocked.Exchange(ref _rechecking, 1) == 0;
    }
}
