namespace Penstock;

public sealed partial class PenstockClient
{
    /// <summary>Sends an event to whoever is listening now. It is not stored, and never resent.</summary>
    /// <param name="channel">Where to send it.</param>
    /// <param name="value">Up to 16 MiB of JSON. A <c>byte[]</c> is sent as it is.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public Task PublishAsync<T>(string channel, T value, CancellationToken cancellationToken = default) =>
        CallAsync(new Command("PUBLISH").Add(channel).Add(Payload.Write(value)), cancellationToken);

    /// <summary>Subscribes to channels, on a connection of its own. The subscription is in force when the call returns.</summary>
    /// <param name="channels">At least one.</param>
    /// <param name="cancellationToken">Ends the wait for the server's confirmation.</param>
    public Task<Subscription<T>> SubscribeAsync<T>(IEnumerable<string> channels, CancellationToken cancellationToken = default) =>
        ListenAsync<T>("SUBSCRIBE", channels, cancellationToken);

    /// <summary>Subscribes to globs such as <c>branch:*:waiters</c>. The subscription is in force when the call returns.</summary>
    /// <param name="patterns">At least one.</param>
    /// <param name="cancellationToken">Ends the wait for the server's confirmation.</param>
    public Task<Subscription<T>> SubscribePatternsAsync<T>(IEnumerable<string> patterns, CancellationToken cancellationToken = default) =>
        ListenAsync<T>("PSUBSCRIBE", patterns, cancellationToken);

    private async Task<Subscription<T>> ListenAsync<T>(string command, IEnumerable<string> topics, CancellationToken cancellationToken)
    {
        string[] names = [.. topics.Distinct()];
        if (names.Length == 0 || names.Any(string.IsNullOrEmpty))
        {
            throw new ArgumentException("A subscription needs at least one channel or pattern, and none may be empty.", nameof(topics));
        }
        ObjectDisposedException.ThrowIf(_closing.IsCancellationRequested, this);

        var listener = new Listener(this, _dialer, command, names, _closing.Token);
        try
        {
            await listener.StartAsync().WaitAsync(cancellationToken).ConfigureAwait(false);
            return new Subscription<T>(listener, Logger);
        }
        catch
        {
            listener.Dispose();
            throw;
        }
    }
}
