using System.Buffers;
using System.Buffers.Binary;
using Microsoft.Extensions.Caching.Distributed;

namespace Penstock;

/// <summary>Keeps each value as a plain string, which is never evicted, after a header that lets a read slide its expiry.</summary>
internal sealed class DistributedCache(PenstockClient client, string prefix = "") : IBufferDistributedCache
{
    // Two big-endian counts of milliseconds, zero for none: the absolute expiry since 1970, and the sliding one.
    private const int HeaderSize = 2 * sizeof(long);

    private long Now => client.Time.GetUtcNow().ToUnixTimeMilliseconds();

    public async Task<byte[]?> GetAsync(string key, CancellationToken token = default) =>
        (await ReadAsync(KeyOf(key), whole: true, token).ConfigureAwait(false))?.ToArray();

    public async ValueTask<bool> TryGetAsync(string key, IBufferWriter<byte> destination, CancellationToken token = default)
    {
        var value = await ReadAsync(KeyOf(key), whole: true, token).ConfigureAwait(false);
        destination.Write(value.GetValueOrDefault().Span);
        return value is not null;
    }

    public Task RefreshAsync(string key, CancellationToken token = default) => ReadAsync(KeyOf(key), whole: false, token);

    public Task RemoveAsync(string key, CancellationToken token = default) => client.ExecuteRepeatableAsync("DEL", [KeyOf(key)], token);

    public Task SetAsync(string key, byte[] value, DistributedCacheEntryOptions options, CancellationToken token = default)
    {
        ArgumentNullException.ThrowIfNull(value);
        return SetAsync(key, new ReadOnlySequence<byte>(value), options, token).AsTask();
    }

    public async ValueTask SetAsync(string key, ReadOnlySequence<byte> value, DistributedCacheEntryOptions options, CancellationToken token = default)
    {
        ArgumentNullException.ThrowIfNull(options);
        var now = Now;
        var absolute = options.AbsoluteExpirationRelativeToNow is { } relative
            ? now + Command.Milliseconds(relative)
            : options.AbsoluteExpiration?.ToUnixTimeMilliseconds();
        if (absolute <= now)
        {
            throw new ArgumentOutOfRangeException(nameof(options), options.AbsoluteExpiration, "The absolute expiration must be in the future.");
        }
        var sliding = Command.Milliseconds(options.SlidingExpiration ?? TimeSpan.Zero);

        var stored = new byte[HeaderSize + value.Length];
        BinaryPrimitives.WriteInt64BigEndian(stored, absolute ?? 0);
        BinaryPrimitives.WriteInt64BigEndian(stored.AsSpan(sizeof(long)), sliding);
        value.CopyTo(stored.AsSpan(HeaderSize));
        await client.ExecuteRepeatableAsync("SET", Life(absolute ?? 0, sliding, now) is { } life ? [KeyOf(key), stored, "PX", life] : [KeyOf(key), stored], token)
            .ConfigureAwait(false);
    }

    public byte[]? Get(string key) => GetAsync(key).GetAwaiter().GetResult();

    public bool TryGet(string key, IBufferWriter<byte> destination) => TryGetAsync(key, destination).AsTask().GetAwaiter().GetResult();

    public void Refresh(string key) => RefreshAsync(key).GetAwaiter().GetResult();

    public void Remove(string key) => RemoveAsync(key).GetAwaiter().GetResult();

    public void Set(string key, byte[] value, DistributedCacheEntryOptions options) => SetAsync(key, value, options).GetAwaiter().GetResult();

    public void Set(string key, ReadOnlySequence<byte> value, DistributedCacheEntryOptions options) =>
        SetAsync(key, value, options).AsTask().GetAwaiter().GetResult();

    private string KeyOf(string key) => "penstock:distributed:" + KeyPart.Escape(prefix + (key ?? throw new ArgumentNullException(nameof(key))));

    // Null for a value that lives for good, or for longer than the server counts.
    private static long? Life(long absolute, long sliding, long now) =>
        Math.Min(absolute > 0 ? absolute - now : long.MaxValue, sliding > 0 ? sliding : long.MaxValue) is var life
        && life < CacheControl.Longest.TotalMilliseconds ? life : null;

    private async Task<ReadOnlyMemory<byte>?> ReadAsync(string key, bool whole, CancellationToken token)
    {
        var reply = await (whole ? client.ReadStringAsync(key, token) : client.ExecuteRepeatableAsync("GETRANGE", [key, 0, HeaderSize - 1], token))
            .ConfigureAwait(false);
        if (reply.IsNull || reply.AsBytes() is not { Length: >= HeaderSize } stored)
        {
            return null;
        }
        var (absolute, sliding) = (BinaryPrimitives.ReadInt64BigEndian(stored), BinaryPrimitives.ReadInt64BigEndian(stored.AsSpan(sizeof(long))));

        // GT, so that a longer life from a write in between is not cut short.
        if (sliding > 0 && Life(absolute, sliding, Now) is > 0 and var life)
        {
            await client.ExecuteRepeatableAsync("PEXPIRE", [key, life, "GT"], token).ConfigureAwait(false);
        }
        return stored.AsMemory(HeaderSize);
    }
}
