namespace Penstock;

/// <summary>A lease that is renewed in the background and released on disposal.</summary>
public sealed class PenstockLock : IAsyncDisposable
{
    // The holder stops trusting its lease this much early, for clocks that drift and timers that fire late.
    internal const double TrustedShare = 0.9;

    private readonly PenstockClient _client;
    private readonly string _key;
    private readonly TimeSpan _ttl;
    private readonly CancellationTokenSource _lost;
    private readonly Renewal _renewal;
    private TaskCompletionSource<bool>? _ended;

    internal PenstockLock(PenstockClient client, string key, long token, TimeSpan ttl, long asked)
    {
        (_client, _key, Fence, _ttl) = (client, key, token, ttl);
        _lost = new CancellationTokenSource(Timeout.InfiniteTimeSpan, client.Time);
        Lost = _lost.Token;
        TrustFrom(asked);
        _renewal = new Renewal(client, ttl, RenewAsync, _lost.Cancel);
    }

    /// <summary>The fence: a resource that remembers the greatest token it has seen can refuse a holder that was paused.</summary>
    public long Fence { get; }

    /// <summary>Cancelled before the lease can have expired, and as soon as it is known to be gone.</summary>
    public CancellationToken Lost { get; }

    /// <summary>Releases the lease. If the server cannot be reached, the lease is left to expire.</summary>
    public async ValueTask DisposeAsync() => await ReleaseAsync().ConfigureAwait(false);

    /// <summary>Releases the lease as disposal does. Later calls do nothing, and give the same answer.</summary>
    /// <returns>Whether the lock lasted until now.</returns>
    public Task<bool> ReleaseAsync() => EndOnceAsync(TimeSpan.Zero);

    /// <summary>Runs work, and however that ends, frees the lease at once or after <paramref name="linger"/>.</summary>
    /// <exception cref="LockLostException">The lock did not last.</exception>
    internal async Task WhileAsync(Func<CancellationToken, Task> work, TimeSpan linger, CancellationToken cancellationToken)
    {
        try
        {
            using var stop = CancellationTokenSource.CreateLinkedTokenSource(Lost, cancellationToken);
            await work(stop.Token).ConfigureAwait(false);
        }
        catch (Exception e)
        {
            if (await EndOnceAsync(linger).ConfigureAwait(false))
            {
                throw;
            }
            throw new LockLostException(e);
        }
        if (!await EndOnceAsync(linger).ConfigureAwait(false))
        {
            throw new LockLostException();
        }
    }

    private async Task<bool> EndOnceAsync(TimeSpan linger)
    {
        var ending = new TaskCompletionSource<bool>(TaskCreationOptions.RunContinuationsAsynchronously);
        if (Interlocked.CompareExchange(ref _ended, ending, null) is { } earlier)
        {
            return await earlier.Task.ConfigureAwait(false);
        }

        var lasted = !Lost.IsCancellationRequested;
        var renewing = _renewal.StopAsync();
        await _lost.CancelAsync().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        await _client.TryAsync(async () => lasted &= await FreeAsync(linger, renewing).ConfigureAwait(false)).ConfigureAwait(false);
        ending.SetResult(lasted);
        return lasted;
    }

    private async Task<bool> FreeAsync(TimeSpan linger, Task renewing)
    {
        if (linger == TimeSpan.Zero)
        {
            return await _client.ReleaseLeaseAsync(_key, Fence).ConfigureAwait(false);
        }

        // A renewal that landed later would replace the linger with the TTL.
        await renewing.ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        return await _client.RenewLeaseAsync(_key, Fence, linger).ConfigureAwait(false);
    }

    private async Task<bool> RenewAsync()
    {
        var asked = _client.Time.GetTimestamp();
        if (Lost.IsCancellationRequested || !await _client.RenewLeaseAsync(_key, Fence, _ttl).ConfigureAwait(false))
        {
            return false;
        }
        TrustFrom(asked);
        return true;
    }

    private void TrustFrom(long asked)
    {
        var left = (_ttl * TrustedShare) - _client.Time.GetElapsedTime(asked);
        _lost.CancelAfter(TimeSpan.FromMilliseconds(Math.Clamp(left.TotalMilliseconds, 0, uint.MaxValue - 1)));
    }
}
