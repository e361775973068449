using System.Text;
using Microsoft.Extensions.Caching.Hybrid;
using Microsoft.Extensions.DependencyInjection;

namespace Penstock;

/// <summary>A <see cref="HybridCache"/> in which one caller among all processes creates a missing value, and the others wait for it.</summary>
/// <remarks>
/// Hot values come from the client's near cache. Unless a call disables writes to the distributed cache, a removal that has
/// returned is seen in every process. Each caller gets an object of its own.
/// Keys and tags are the server's own: put the tenant in them where that matters.
/// In an outage the factory runs, one call at a time per key in each process, while a removal or a write throws.
/// </remarks>
public sealed class PenstockCache : HybridCache
{
    private const int MaxKeySize = 64 << 10;

    // Every value has this tag, by which a HybridCache is emptied.
    private const string Wildcard = "*";

    private readonly PenstockClient _client;
    private readonly ValueCacheOptions _options;
    private readonly Reporter _reporter;
    private readonly IServiceProvider _services;
    private readonly FlightGroup _flights;
    private readonly ValueSerializers _serializers;
    private readonly LocalValues _local;
    private readonly Invalidations _invalidations;

    internal PenstockCache(PenstockClient client, ValueCacheOptions options, Reporter reporter, IServiceProvider services)
    {
        (_client, _options, _reporter, _services) = (client, options, reporter, services);
        _flights = new FlightGroup(client, options, reporter);
        _serializers = new ValueSerializers(services);
        _local = services.GetRequiredService<LocalValues>();
        _invalidations = services.GetRequiredService<Invalidations>();
    }

    /// <inheritdoc/>
    /// <remarks>
    /// The factory may hold services of its caller, so it runs only within the call: the caller that finds a stale value
    /// rebuilds it, while the others get the stale one.
    /// </remarks>
    /// <exception cref="TimeoutException">Another caller was still creating the value when the wait ran out.</exception>
    public override ValueTask<T> GetOrCreateAsync<TState, T>(
        string key,
        TState state,
        Func<TState, CancellationToken, ValueTask<T>> factory,
        HybridCacheEntryOptions? options = null,
        IEnumerable<string>? tags = null,
        CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(factory);
        if (TryGetHot(key, options, tags, out T value, cancellationToken))
        {
            return new(value);
        }
        return GetAsync(new Load<T>(Checked(key), Bind(factory, state), Terms(options, tags), options, Detached: false), cancellationToken);

        static Func<CancellationToken, ValueTask<T>> Bind(Func<TState, CancellationToken, ValueTask<T>> factory, TState state) => ct => factory(state, ct);
    }

    /// <summary>
    /// Gets a value, or creates it with services from a scope of its own. A stale value is therefore returned at once and
    /// rebuilt in the background, and a caller that cancels does not end the load that others wait for.
    /// </summary>
    /// <exception cref="TimeoutException">Another caller was still creating the value when the wait ran out.</exception>
    public ValueTask<T> GetOrCreateInScopeAsync<T>(
        string key,
        Func<IServiceProvider, CancellationToken, ValueTask<T>> factory,
        HybridCacheEntryOptions? options = null,
        IEnumerable<string>? tags = null,
        CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(factory);
        async ValueTask<T> CreateAsync(CancellationToken stop)
        {
            await using var scope = _services.CreateAsyncScope();
            return await factory(scope.ServiceProvider, stop);
        }
        return TryGetHot(key, options, tags, out T value, cancellationToken)
            ? new(value)
            : GetAsync(new Load<T>(Checked(key), CreateAsync, Terms(options, tags), options, Detached: true), cancellationToken);
    }

    /// <inheritdoc/>
    public override ValueTask SetAsync<T>(
        string key, T value, HybridCacheEntryOptions? options = null, IEnumerable<string>? tags = null, CancellationToken cancellationToken = default)
    {
        var (terms, bytes) = (Terms(options, tags), _serializers.Encode(value));
        _local.Remove([key = Checked(key)], []);
        if (!options.Has(HybridCacheEntryFlags.DisableDistributedCacheWrite))
        {
            return new(_client.PutAsync(key, terms with { Value = bytes }, cancellationToken));
        }
        return new(_local.GetOrCreateAsync(key, () => Task.FromResult(bytes), terms, options, cancellationToken));
    }

    /// <inheritdoc/>
    public override ValueTask RemoveAsync(string key, CancellationToken cancellationToken = default) => RemoveAsync([key], cancellationToken);

    /// <inheritdoc/>
    public override ValueTask RemoveAsync(IEnumerable<string> keys, CancellationToken cancellationToken = default) =>
        InvalidateAsync([.. (keys ?? []).Select(Prefixed)], [], cancellationToken);

    /// <inheritdoc/>
    public override ValueTask RemoveByTagAsync(string tag, CancellationToken cancellationToken = default) => RemoveByTagAsync([tag], cancellationToken);

    /// <summary>Removes every value and cached response with one of the tags. Nothing whose load began before this is stored after it.</summary>
    /// <remarks>The tag <c>*</c> removes every value. A removal that throws in an outage is still made once the server is back.</remarks>
    public override ValueTask RemoveByTagAsync(IEnumerable<string> tags, CancellationToken cancellationToken = default) =>
        InvalidateAsync([], [.. (tags ?? []).SelectMany(OfValuesAndPages).Distinct()], cancellationToken);

    /// <summary>Removes every cached response for an absolute URL, whatever its tenant, caller or variant.</summary>
    /// <param name="url">One page, with its query. Neither the scheme nor the escaping counts.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public ValueTask RemoveByUrlAsync(string url, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(url);
        return InvalidateAsync([], [Page.ToPurge(url).Tag], cancellationToken);
    }

    /// <summary>Removes every cached response at or below an absolute URL, in a time that does not depend on how many there are.</summary>
    /// <param name="prefix">It matches whole segments: /catalog takes /catalog?page=2 and /catalog/7, but not /catalogue.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public ValueTask RemoveByPrefixAsync(string prefix, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(prefix);
        return InvalidateAsync([], [PageTags.PrefixTag(prefix)], cancellationToken);
    }

    private string Prefixed(string name) => _options.KeyPrefix + name;

    // The tags of cached responses have no prefix.
    private string[] OfValuesAndPages(string tag) => tag == Wildcard ? [Prefixed(tag)] : [Prefixed(tag), tag];

    private ValueTask InvalidateAsync(string[] keys, string[] tags, CancellationToken cancellationToken) =>
        new(_invalidations.SendAsync(keys, tags, cancellationToken));

    /// <summary>Spares a hit in the near cache the terms of a load, where it is plain that they are valid.</summary>
    private bool TryGetHot<T>(string key, HybridCacheEntryOptions? options, IEnumerable<string>? tags, out T value, CancellationToken cancellationToken)
    {
        value = default!;
        var stored = Prefixed(key);
        var plain = key is not null && !cancellationToken.IsCancellationRequested && !_invalidations.AreOwed
            && (options?.Expiration ?? _options.Ttl) > TimeSpan.Zero && !options.Has(HybridCacheEntryFlags.DisableDistributedCacheRead)
            && (tags is null || (tags is IReadOnlyCollection<string> list && _options.HasRoomFor(list)));
        if (!plain || !_serializers.TryDecode(_local.Find(stored, options) ?? (_client.TryGetNear(stored, out var near) ? near : null), out value))
        {
            return false;
        }
        _reporter.Report(FlightGroup.Kind, "hit");
        return true;
    }

    private async ValueTask<T> GetAsync<T>(Load<T> load, CancellationToken cancellationToken)
    {
        if (_serializers.TryDecode(_local.Find(load.Key, load.Options), out T value))
        {
            _reporter.Report(FlightGroup.Kind, "hit");
            return value;
        }
        var skipRead = _invalidations.AreOwed || load.Options.Has(HybridCacheEntryFlags.DisableDistributedCacheRead);
        var found = skipRead ? new CacheEntry(EntryState.Miss, null, 0) : await _flights.PeekAsync(load.Key, cancellationToken);
        if (found.State != EntryState.Miss && _serializers.TryDecode(found.Value, out value))
        {
            _reporter.Report(FlightGroup.Kind, found.State == EntryState.Hit ? "hit" : "stale");
            return found.State == EntryState.Hit || !load.MayFill ? value : await RefreshAsync(load, value, cancellationToken);
        }
        if (!load.MayFill)
        {
            return load.Options.Has(HybridCacheEntryFlags.DisableUnderlyingData) ? default! : await CreateLocallyAsync(load, cancellationToken);
        }

        var turn = new Turn { Refresh = skipRead || found.State != EntryState.Miss, HasFallback = found is { State: EntryState.Miss, Value: not null } };
        try
        {
            return await AwaitAsync(load, turn, cancellationToken);
        }
        catch (Exception e) when (turn.HasFallback && !cancellationToken.IsCancellationRequested)
        {
            // Read it again, since it may have run out or been purged meanwhile.
            if (!_serializers.TryDecode((await _flights.PeekAsync(load.Key, cancellationToken)).Value, out value))
            {
                throw;
            }
            _reporter.Report(FlightGroup.Kind, "stale_if_error", e);
            return value;
        }
    }

    private async Task<T> CreateLocallyAsync<T>(Load<T> load, CancellationToken cancellationToken)
    {
        var bytes = await _local.GetOrCreateAsync(
            load.Key, async () => _serializers.Encode(await load.Create(cancellationToken)), load.Terms, load.Options, cancellationToken);
        return _serializers.TryDecode(bytes, out T value) ? value : await load.Create(cancellationToken);
    }

    private async Task<T> AwaitAsync<T>(Load<T> load, Turn turn, CancellationToken cancellationToken)
    {
        var (bytes, claim) = await _flights.AwaitAsync(load.Key, turn, cancellationToken);
        if (claim is not null)
        {
            _reporter.Report(FlightGroup.Kind, "miss");
            var filled = FillAsync(load, claim, cancellationToken);
            return await (load.Detached ? filled.WaitAsync(cancellationToken) : filled);
        }
        if (bytes is null)
        {
            _reporter.Report(FlightGroup.Kind, "busy");
            throw new TimeoutException($"Another caller was still creating the value after {_options.Wait}.");
        }
        if (_serializers.TryDecode(bytes, out T value))
        {
            _reporter.Report(FlightGroup.Kind, "collapsed");
            return value;
        }
        if (turn.Refresh)
        {
            return await load.Create(cancellationToken); // others keep filling the key with another type
        }
        turn.Refresh = true;
        return await AwaitAsync(load, turn, cancellationToken);
    }

    private async Task<T> RefreshAsync<T>(Load<T> load, T stale, CancellationToken cancellationToken)
    {
        async Task<T> RebuildAsync()
        {
            var value = stale;
            try
            {
                await _flights.RefreshAsync(load.Key, async claim => value = await FillAsync(load, claim, cancellationToken));
            }
            catch (Exception e) when (load.Detached || !cancellationToken.IsCancellationRequested)
            {
                _reporter.Report(FlightGroup.Kind, "refresh_failed", e);
            }
            return value;
        }

        var rebuilt = RebuildAsync();
        return load.Detached ? stale : await rebuilt;
    }

    private async Task<T> FillAsync<T>(Load<T> load, FillClaim claim, CancellationToken cancellationToken)
    {
        using var overdue = new CancellationTokenSource(_options.LoadTimeout, _client.Time);
        using var handOver = overdue.Token.Register(() => _ = claim.FailAsync());
        try
        {
            var value = await load.Create(load.Detached ? overdue.Token : cancellationToken);
            var bytes = _serializers.Encode(value);
            await claim.FillAsync(bytes, load.Terms);

            // The caller gets what later ones will, so that what serializing loses shows at once.
            return _serializers.TryDecode(bytes, out T copy) ? copy : value;
        }
        finally
        {
            await claim.FailAsync(); // nothing, after a fill
        }
    }

    private CacheItem Terms(HybridCacheEntryOptions? options, IEnumerable<string>? tags)
    {
        string[] all = [.. _options.Tags.Union(tags ?? []).Select(Prefixed)];
        var ttl = options?.Expiration ?? _options.Ttl;
        ArgumentOutOfRangeException.ThrowIfLessThanOrEqual(ttl, TimeSpan.Zero, nameof(options));
        return new CacheItem(default, _options.Jittered(ttl < CacheControl.Longest ? ttl : CacheControl.Longest))
        {
            Stale = _options.StaleWhileRevalidate,
            Keep = _options.StaleIfError > _options.StaleWhileRevalidate ? _options.StaleIfError - _options.StaleWhileRevalidate : TimeSpan.Zero,
            Tags = CacheOptions.AreStorable(all) ? all.Union([Prefixed(Wildcard)]) : throw new ArgumentException(CacheOptions.TagRule, nameof(tags)),
        };
    }

    private string Checked(string key) => Encoding.UTF8.GetByteCount(key) is > 0 and var size && size + Encoding.UTF8.GetByteCount(_options.KeyPrefix) <= MaxKeySize
        ? Prefixed(key)
        : throw new ArgumentException($"A key must have 1 to {MaxKeySize} bytes.", nameof(key));

    /// <summary>How to create one value. A detached load needs nothing of its caller, and so may outlive the call.</summary>
    private sealed record Load<T>(string Key, Func<CancellationToken, ValueTask<T>> Create, CacheItem Terms, HybridCacheEntryOptions? Options, bool Detached)
    {
        public bool MayFill => !Options.Has(HybridCacheEntryFlags.DisableUnderlyingData | HybridCacheEntryFlags.DisableDistributedCacheWrite);
    }
}
