namespace Penstock;

/// <summary>How the end of a claim went.</summary>
internal enum Ending
{
    /// <summary>The server has recorded it.</summary>
    Recorded,

    /// <summary>The key had been taken over or settled.</summary>
    Lost,

    /// <summary>The server does not have it yet. It is being retried, with the lock kept.</summary>
    Delayed,

    /// <summary>The server will not have it, so the outcome is unknown once the lock expires.</summary>
    Failed,
}

/// <summary>An acquired idempotency key. Its lock is renewed until one of the three ways to end it has succeeded.</summary>
internal sealed class HeldClaim
{
    public static readonly TimeSpan DefaultTimeout = TimeSpan.FromSeconds(3);
    public static readonly TimeSpan DefaultSaveWait = TimeSpan.FromSeconds(10);

    private readonly PenstockClient _client;
    private readonly string _key;
    private readonly long _token;
    private readonly TimeSpan _retention;
    private readonly Func<Task> _stopRenewing;

    public HeldClaim(PenstockClient client, string key, long token, IdempotencyRequest request, Action lost)
    {
        (_client, _key, _token, _retention) = (client, key, token, request.RetentionOrDefault);
        _stopRenewing = new Renewal(client, request.LockOrDefault, () => CallAsync(ct => client.RenewAsync(key, token, ct)), lost).StopAsync;
    }

    /// <summary>Bounds each call to the server.</summary>
    public TimeSpan Timeout { get; init; } = DefaultTimeout;

    /// <summary>How long the caller is kept waiting while a failed ending is retried.</summary>
    public TimeSpan SaveWait { get; init; } = DefaultSaveWait;

    /// <summary>What went wrong, after an ending that was delayed or failed.</summary>
    public PenstockException? Failure { get; private set; }

    public Task<Ending> CompleteAsync(ReadOnlyMemory<byte> result) => InsistAsync(ct => _client.CompleteAsync(_key, _token, result, ct));

    public Task<Ending> AbortAsync() => InsistAsync(ct => _client.AbortAsync(_key, _token, ct));

    /// <summary>Tries only once, since the expiry of the lock has the same effect.</summary>
    public async Task<Ending> AbandonAsync()
    {
        // A renewal that landed later would make the key pending again.
        await _stopRenewing().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        try
        {
            return await CallAsync(ct => _client.AbandonAsync(_key, _token, ct)).ConfigureAwait(false) ? Ending.Recorded : Ending.Lost;
        }
        catch (PenstockException e)
        {
            Failure = e;
            return Ending.Failed;
        }
    }

    private async Task<Ending> InsistAsync(Func<CancellationToken, Task<bool>> end)
    {
        var (owned, delayed) = (false, false);
        try
        {
            await _client.Backlog.PersistAsync(async () => owned = await CallAsync(end).ConfigureAwait(false), SaveWait).ConfigureAwait(false);
            return owned ? Ending.Recorded : Ending.Lost;
        }
        catch (PenstockException e)
        {
            (Failure, delayed) = (e, e.MayPass);
            return delayed ? Ending.Delayed : Ending.Failed;
        }
        finally
        {
            _ = delayed ? KeepTryingAsync(end) : _stopRenewing();
        }
    }

    private async Task KeepTryingAsync(Func<CancellationToken, Task<bool>> end)
    {
        await _client.Backlog.TrackAsync(() => _client.Backlog.PersistAsync(() => CallAsync(end), _retention)).ConfigureAwait(false);
        await _stopRenewing().ConfigureAwait(false);
    }

    private Task<bool> CallAsync(Func<CancellationToken, Task<bool>> call) => _client.WithinAsync(Timeout, call);
}
