namespace Penstock;

/// <summary>A lease that is renewed in the background and released on disposal.</summary>
public sealed class PenstockLock : IAsyncDisposable
{
    // The holder stops trusting its lease this much early, for clocks that drift and timers that fire late.
    private const double TrustedShare = 0.9;

    private readonly PenstockClient _client;
    private readonly string _key;
    private readonly TimeSpan _ttl;
    private readonly CancellationTokenSource _lost;
    private readonly Renewal _renewal;
    private int _disposed;

    internal PenstockLock(PenstockClient client, string key, long token, TimeSpan ttl, long asked)
    {
        (_client, _key, Token, _ttl) = (client, key, token, ttl);
        _lost = new CancellationTokenSource(Timeout.InfiniteTimeSpan, client.Time);
        Lost = _lost.Token;
        TrustFrom(asked);
        _renewal = new Renewal(client, ttl, RenewAsync, _lost.Cancel);
    }

    /// <summary>The fence: a resource that remembers the greatest token it has seen can refuse a holder that was paused.</summary>
    public long Token { get; }

    /// <summary>Cancelled before the lease can have lapsed, and as soon as it is known to be gone.</summary>
    public CancellationToken Lost { get; }

    /// <summary>Releases the lease. If the server cannot be reached, the lease is left to lapse.</summary>
    public async ValueTask DisposeAsync()
    {
        if (Interlocked.Exchange(ref _disposed, 1) == 1)
        {
            return;
        }
        _renewal.Dispose();
        await _lost.CancelAsync().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        await _client.TryAsync(() => _client.ReleaseLeaseAsync(_key, Token)).ConfigureAwait(false);
    }

    private async Task<bool> RenewAsync()
    {
        var asked = _client.Time.GetTimestamp();
        if (Lost.IsCancellationRequested || !await _client.RenewLeaseAsync(_key, Token, _ttl).ConfigureAwait(false))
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
