namespace Penstock;

/// <summary>Keeps one connection subscribed, and puts what it hears in an inbox.</summary>
internal sealed class Listener(PenstockClient client, Dialer dialer, string command, string[] topics, CancellationToken clientClosing)
    : IDisposable
{
    private static readonly TimeSpan ResubscribeGap = TimeSpan.FromMilliseconds(100);

    // A subscriber sends nothing else, so without pings a dead connection would pass for a quiet one.
    private static readonly TimeSpan Heartbeat = TimeSpan.FromSeconds(5);

    private readonly TaskCompletionSource _confirmed = new(TaskCreationOptions.RunContinuationsAsynchronously);
    private readonly CancellationTokenSource _disposed = new();

    public Inbox Inbox { get; } = new();

    /// <summary>Starts to listen. The task ends with the first confirmation, or with the failure that came before it.</summary>
    public Task StartAsync()
    {
        // This outlives the request that subscribed, and must not keep its context alive.
        using var detached = ExecutionContext.SuppressFlow();
        _ = Task.Run(RunAsync);
        return _confirmed.Task;
    }

    public void Dispose()
    {
        Inbox.Close();
        _disposed.Cancel();
    }

    private async Task RunAsync()
    {
        using var life = CancellationTokenSource.CreateLinkedTokenSource(_disposed.Token, clientClosing);
        try
        {
            do
            {
                try
                {
                    await ListenAsync(life.Token).ConfigureAwait(false);
                }
                catch (PenstockException e) when (e.IsTransient && _confirmed.Task.IsCompleted)
                {
                    Inbox.Interrupt();
                }
            }
            while (await client.SleepAsync(ResubscribeGap, life.Token).ConfigureAwait(false));
            Inbox.Close();
        }
        catch (Exception e)
        {
            Inbox.Close(life.IsCancellationRequested ? null : e);
            _confirmed.TrySetException(e is OperationCanceledException ? new ObjectDisposedException(nameof(PenstockClient)) : e);
        }
    }

    /// <summary>Subscribes on a new connection, and throws when that is lost.</summary>
    private async Task ListenAsync(CancellationToken life)
    {
        using var connection = await dialer.DialAsync().ConfigureAwait(false);
        connection.Pushes = Receive;

        // One command for each topic, since each is confirmed by a reply of its own.
        await Task.WhenAll(topics.Select(topic => SendAsync(connection, new Command(command).Add(topic), life))).ConfigureAwait(false);
        Inbox.Resume();
        _confirmed.TrySetResult();
        while (true)
        {
            await connection.Closed.WaitAsync(Heartbeat, client.Time, life).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            await SendAsync(connection, new Command("PING"), life).ConfigureAwait(false);
        }
    }

    private async Task SendAsync(Connection connection, Command request, CancellationToken life)
    {
        using (request)
        {
            await connection.SendAsync(request, dialer.CommandTimeout, life).ConfigureAwait(false);
        }
    }

    private bool Receive(RespValue reply)
    {
        if (reply.Kind != RespKind.Array || !(reply[0].Is("message"u8) || reply[0].Is("pmessage"u8)))
        {
            return false;
        }
        var parts = reply.AsArray();
        Inbox.Put(new Message(parts[^2].AsString(), parts[^1].AsBytes()));
        return true;
    }

    public static void LogMalformed(ClientLog logger, Type type, Exception exception) =>
        logger.Warning(27, "MalformedEvent", "An event is not a {Type}, and is delivered as missed.", [type], exception);
}
