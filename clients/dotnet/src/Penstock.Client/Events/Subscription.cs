using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using System.Text.Json;

namespace Penstock;

/// <summary>An event, or the news that some may have been missed.</summary>
/// <typeparam name="T">What was published.</typeparam>
public sealed class ChannelEvent<T>
{
    internal ChannelEvent(string? channel, T? value) => (Channel, Value) = (channel, value);

    /// <summary>Whether this stands for events that were lost. The subscription is in force again, so a reload now leaves no gap.</summary>
    [MemberNotNullWhen(false, nameof(Channel), nameof(Value))]
    public bool Missed => Channel is null;

    /// <summary>Where the event was published.</summary>
    public string? Channel { get; }

    /// <summary>What was published.</summary>
    public T? Value { get; }
}

/// <summary>The events of some channels or patterns. It subscribes again after a lost connection, until it is disposed.</summary>
/// <remarks>
/// <see cref="ChannelEvent{T}.Missed"/> is delivered after a reconnect, in place of a backlog of over 32 MiB, and in place
/// of a message that is not a <typeparamref name="T"/>, which is logged.
/// </remarks>
/// <typeparam name="T">What is published, as JSON. A <c>byte[]</c> gets messages as they are.</typeparam>
public sealed class Subscription<T> : IDisposable
{
    private readonly Listener _listener;
    private readonly ClientLog _logger;

    internal Subscription(Listener listener, ClientLog logger) => (_listener, _logger) = (listener, logger);

    /// <summary>Waits for the next event.</summary>
    /// <param name="cancellationToken">Ends the wait, and loses no event.</param>
    /// <exception cref="ObjectDisposedException">The subscription or its client is disposed.</exception>
    /// <exception cref="PenstockException">The server no longer accepts the access key or the subscription.</exception>
    public async Task<ChannelEvent<T>> ReadAsync(CancellationToken cancellationToken = default) =>
        Decode(await _listener.Inbox.TakeAsync(cancellationToken).ConfigureAwait(false) ?? throw new ObjectDisposedException(nameof(Subscription<T>)));

    /// <summary>Yields events until the subscription or its client is disposed.</summary>
    /// <param name="cancellationToken">Ends the wait, and loses no event.</param>
    /// <exception cref="PenstockException">The server no longer accepts the access key or the subscription.</exception>
    public async IAsyncEnumerable<ChannelEvent<T>> ReadAllAsync([EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        while (await _listener.Inbox.TakeAsync(cancellationToken).ConfigureAwait(false) is { } message)
        {
            yield return Decode(message);
        }
    }

    /// <summary>Ends the subscription and closes its connection.</summary>
    public void Dispose() => _listener.Dispose();

    private ChannelEvent<T> Decode(Message message)
    {
        try
        {
            if (message.Channel is not null)
            {
                return new ChannelEvent<T>(message.Channel, Payload.Read<T>(message.Bytes) ?? throw new JsonException("The message is null."));
            }
        }
        catch (JsonException e)
        {
            Listener.LogMalformed(_logger, typeof(T), e);
        }
        return new ChannelEvent<T>(null, default);
    }
}
