namespace Penstock;

/// <summary>
/// The duty to load a value. It is renewed until the first fill, failure or disposal ends it; later ones do nothing. When the
/// server cannot be reached, a claim has no token and holds within its process only.
/// </summary>
internal sealed class FillClaim : IAsyncDisposable
{
    private readonly FlightGroup _group;
    private readonly string _key;
    private readonly long _token;
    private readonly Flight? _flight; // null for a refresh, which nobody waits for
    private readonly long _started;
    private readonly Renewal? _renewal;
    private int _ended;
    private bool _kept;

    public FillClaim(FlightGroup group, string key, CacheEntry entry, Flight? flight)
    {
        (_group, _key, _token, Previous, _flight, _started) = (group, key, entry.Token, entry.Value, flight, group.Now);
        if (_token != 0)
        {
            _renewal = new Renewal(group.Client, group.Lock, RenewAsync, Lose);
        }
    }

    /// <summary>The outdated copy that the server still has, or null.</summary>
    public byte[]? Previous { get; }

    /// <summary>Offers the value to the server. Waiters get it unless an invalidation or a takeover came first.</summary>
    /// <returns>Whether it was stored.</returns>
    public async Task<bool> FillAsync(byte[] value, CacheItem terms)
    {
        if (!TryEnd())
        {
            return false;
        }
        Landing landing = default;
        try
        {
            var stored = _token == 0 ? null : await _group.WriteAsync(ct => _group.Client.FillAsync(_key, _token, terms with { Value = value }, ct));

            // With no word from the server, the value is good for those who asked before the load began: theirs would be no newer.
            landing = stored == false ? default : new Landing(value, _started, _started);
            await (stored != true ? _group.GiveBackAsync(_key, _token)
                : _flight is null ? Task.CompletedTask
                : _group.ShareAsync(_key, _flight, landing));
            return stored == true;
        }
        finally
        {
            Leave(landing);
        }
    }

    /// <summary>Says that the load failed. One waiter takes over.</summary>
    public Task FailAsync() => AbandonAsync(new Landing(Failed: true));

    /// <summary>Gives the claim back untried. One waiter takes over.</summary>
    public ValueTask DisposeAsync() => _kept ? default : new(AbandonAsync(default));

    /// <summary>Lets the claim outlive its disposal. The caller must then end it with a fill or a failure.</summary>
    public void Keep() => _kept = true;

    private async Task AbandonAsync(Landing landing)
    {
        if (!TryEnd())
        {
            return;
        }
        try
        {
            await _group.GiveBackAsync(_key, _token);
        }
        finally
        {
            Leave(landing);
        }
    }

    private async Task<bool> RenewAsync() => await _group.WriteAsync(ct => _group.Client.RenewFillAsync(_key, _token, _group.Lock, ct)) != false;

    // The fill would be refused, so followers need not sit out the load.
    private void Lose()
    {
        if (TryEnd())
        {
            Leave(default);
        }
    }

    private bool TryEnd()
    {
        _renewal?.Dispose();
        return Interlocked.Exchange(ref _ended, 1) == 0;
    }

    private void Leave(Landing landing)
    {
        if (_flight is not null)
        {
            _group.End(_key, _flight, landing);
        }
    }
}
