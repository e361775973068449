using Microsoft.AspNetCore.OutputCaching;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Keeps the entries of the built-in output cache. Its tags are the server's own, so any purge reaches them.</summary>
/// <remarks>
/// That middleware reads twice and writes once for a miss. So that an outage costs a request one timeout and not three, after a
/// failure every read is a miss and every write is dropped, until a ping in the background is answered.
/// </remarks>
internal sealed class OutputCacheStore(
    string prefix, PenstockClient client, IOptions<ResponseCacheOptions> options, Invalidations invalidations, Reporter reporter)
    : IOutputCacheStore
{
    private volatile Task? _probe;

    public async ValueTask<byte[]?> GetAsync(string key, CancellationToken cancellationToken) =>
        invalidations.AreOwed ? null : await TryAsync(
            async ct => await client.GetAsync(KeyOf(key), new CacheLookup { Peek = true }, ct).ConfigureAwait(false) is { State: EntryState.Hit } entry
                ? entry.Value
                : null,
            cancellationToken).ConfigureAwait(false);

    public ValueTask SetAsync(string key, byte[] value, string[]? tags, TimeSpan validFor, CancellationToken cancellationToken) => new(TryAsync(
        async ct =>
        {
            var item = new CacheItem(value, validFor < CacheControl.Longest ? validFor : CacheControl.Longest) { Tags = tags?.Select(tag => prefix + tag) };
            await client.PutAsync(KeyOf(key), item, ct).ConfigureAwait(false);
            return null;
        },
        cancellationToken));

    public ValueTask EvictByTagAsync(string tag, CancellationToken cancellationToken) => new(invalidations.SendAsync([], [prefix + tag], cancellationToken));

    private string KeyOf(string key) => "penstock:output:" + KeyPart.Escape(prefix + key);

    private async Task<byte[]?> TryAsync(Func<CancellationToken, Task<byte[]?>> call, CancellationToken cancellationToken)
    {
        if (_probe is { IsCompletedSuccessfully: false } probe)
        {
            if (probe.IsCompleted)
            {
                _ = probe.Exception; // observed
                _probe = client.PingAsync(CancellationToken.None);
            }
            return null;
        }
        try
        {
            return await client.WithinAsync(options.Value.Timeout, call, cancellationToken).ConfigureAwait(false);
        }
        catch (PenstockException e) when (e.IsOutage)
        {
            reporter.Report(FlightGroup.Kind, "store_error", e);
            _probe = client.PingAsync(CancellationToken.None);
            return null;
        }
    }
}
