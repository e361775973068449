using System.Diagnostics.CodeAnalysis;

namespace Penstock;

public sealed partial class PenstockClient
{
    private static readonly Words<EntryState> EntryStates = new("HIT", "STALE", "FILL", "BUSY", "MISS");

    private readonly LargePeeks _largePeeks = new();
    private readonly NearCache _near;
    private readonly NearWatcher _nearWatcher;

    /// <summary>Reads a key and, where the value needs rebuilding and nobody is at it, hands the caller the claim to do so.</summary>
    /// <remarks>A hot entry comes from the near cache; see <see cref="PenstockClientOptions.NearCacheSize"/>.</remarks>
    /// <param name="key">Up to 64 KiB.</param>
    /// <param name="lookup">How to read.</param>
    /// <param name="cancellationToken">Ends the wait.</param>
    public async Task<CacheEntry> GetAsync(string key, CacheLookup lookup = default, CancellationToken cancellationToken = default)
    {
        cancellationToken.ThrowIfCancellationRequested();
        if (!lookup.Refresh && lookup.Fill >= TimeSpan.Zero && lookup.Wait >= TimeSpan.Zero && TryGetNear(key, out var value))
        {
            return new CacheEntry(EntryState.Hit, lookup.Shared ? value : [.. value], 0);
        }

        Command Build(NearRead had) => new Command("FILLGET") { Unclaimed = AbandonUnclaimed, Repeatable = lookup.Peek, Sizable = true }
            .Add(key)
            .Add(lookup.Fill == TimeSpan.Zero ? CacheLookup.DefaultFill : lookup.Fill)
            .Add("WITHKEPT"u8)
            .Flag("PEEK"u8, lookup.Peek)
            .Flag("REFRESH"u8, lookup.Refresh)
            .Add("COPY"u8).Add(had.Version).Add(had.Lease.Holder);

        void AbandonUnclaimed(RespValue reply)
        {
            if (!reply[0].Is("HIT"u8) && ReadEntry(reply).Token is not 0 and var token)
            {
                Forget(() => AbandonFillAsync(key, token));
            }
        }

        async Task<CacheEntry> ReadLargeAsync()
        {
            var latest = _near.Begin(key);
            return ReadEntry(await FetchLargeAsync(Build(latest), CancellationToken.None).ConfigureAwait(false), latest, shared: true);
        }

        var had = _near.Begin(key);
        if (lookup.Shared)
        {
            return await CallIfSmallAsync(Build(had), cancellationToken).ConfigureAwait(false) is { } small
                ? ReadEntry(small, had, shared: true)
                : await _largePeeks.ReadAsync(key, ReadLargeAsync).WaitAsync(cancellationToken).ConfigureAwait(false);
        }
        var answer = await WaitAsync(() => Build(had), static reply => reply[0].Is("BUSY"u8), lookup.Wait, cancellationToken).ConfigureAwait(false);
        return ReadEntry(answer, had, shared: false);
    }

    /// <summary>Gets a fresh value, which the caller must not change, if that needs no round trip.</summary>
    internal bool TryGetNear(string key, [NotNullWhen(true)] out byte[]? value) => _near.TryServe(key, Instant.Now, out value);

    /// <summary>Stores the item and ends the claim.</summary>
    /// <returns>False if the claim has expired, or the key or one of the item's tags was written or invalidated since it began.</returns>
    public Task<bool> FillAsync(string key, long token, CacheItem item, CancellationToken cancellationToken = default) =>
        ConfirmAsync(WithItemOptions(new Command("FILLSET").Add(key).Add(item.Value.Span).Add(item.Ttl).Add(token), item), cancellationToken);

    /// <summary>Stores the item without a claim, and cancels any claim on the key.</summary>
    public Task PutAsync(string key, CacheItem item, CancellationToken cancellationToken = default) =>
        CallAsync(WithItemOptions(new Command("FILLPUT").Add(key).Add(item.Value.Span).Add(item.Ttl), item), cancellationToken);

    /// <summary>Makes a claim last for <paramref name="fill"/> from now.</summary>
    /// <returns>False if the claim has ended.</returns>
    public Task<bool> RenewFillAsync(string key, long token, TimeSpan fill, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("FILLRENEW") { Repeatable = true }.Add(key).Add(token).Add(fill), cancellationToken);

    /// <summary>Gives a claim back, so that a waiter takes over at once.</summary>
    /// <returns>False if the claim has ended.</returns>
    public Task<bool> AbandonFillAsync(string key, long token, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("FILLABANDON").Add(key).Add(token), cancellationToken);

    /// <summary>Removes the keys and every entry with one of the tags, stale and kept copies included, and discards their fills in flight.</summary>
    public Task InvalidateAsync(IEnumerable<string>? keys = null, IEnumerable<string>? tags = null, CancellationToken cancellationToken = default)
    {
        string[] allKeys = [.. keys ?? []], allTags = [.. tags ?? []];
        return allKeys.Length + allTags.Length == 0
            ? Task.CompletedTask
            : CallAsync(new Command("INVALIDATE") { Repeatable = true }.Each("KEY"u8, allKeys).Each("TAG"u8, allTags), cancellationToken);
    }

    private static Command WithItemOptions(Command command, CacheItem item) =>
        command.Option("SWR"u8, item.Stale).Option("KEEP"u8, item.Keep).Each("TAG"u8, item.Tags);

    /// <summary>Reads the reply to a FILLGET, and tells the near cache.</summary>
    private CacheEntry ReadEntry(RespValue reply, NearRead had, bool shared)
    {
        if (!reply[0].Is("HIT"u8))
        {
            _near.Forget(had);
            return ReadEntry(reply);
        }
        var (current, lends) = (reply[1].IsNull, !reply[3].IsNull);
        var value = current && had.Value is { } same ? same : reply[1].AsBytes();
        var kept = _near.Keep(had, value, reply[2].AsInt64(), lends ? reply[3].AsDuration() : default);
        if (lends && current)
        {
            _nearWatcher.Missed();
        }
        return new CacheEntry(EntryState.Hit, kept && !shared ? [.. value] : value, 0);
    }

    private static CacheEntry ReadEntry(RespValue reply)
    {
        var state = EntryStates.Read(reply[0]);
        var (value, token) = state switch
        {
            EntryState.Stale => (reply[1], reply[2]),
            _ => (reply[2], reply[1]),
        };
        return new CacheEntry(state, value.IsNull ? null : value.AsBytes(), token.IsNull ? 0 : token.AsInt64());
    }
}
