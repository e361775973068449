namespace Penstock;

/// <summary>The connection for calls that never wait on the server. It is opened on first use and again after a failure.</summary>
internal sealed class SharedLine(Dialer dialer, TimeSpan timeout) : IDisposable
{
    // Guards _dial and _disposed, so that one attempt to connect serves every caller.
    private readonly Lock _gate = new();
    private volatile Task<Connection>? _dial;
    private bool _disposed;

    public Task<RespValue> SendAsync(Command command, CancellationToken cancellationToken) =>
        IsOpen(_dial, out var connection) && connection.Checkup.IsCompleted
            ? connection.SendAsync(command, timeout, cancellationToken)
            : ConnectAndSendAsync(command, cancellationToken);

    public void Dispose()
    {
        lock (_gate)
        {
            _disposed = true;
            _dial?.ContinueWith(
                static dial => dial.Result.Dispose(),
                CancellationToken.None,
                TaskContinuationOptions.OnlyOnRanToCompletion | TaskContinuationOptions.ExecuteSynchronously,
                TaskScheduler.Default);
            _dial = null;
        }
    }

    private async Task<RespValue> ConnectAndSendAsync(Command command, CancellationToken cancellationToken)
    {
        Connection connection;
        try
        {
            if (IsOpen(_dial, out var suspect))
            {
                await suspect.Checkup.WaitAsync(cancellationToken).ConfigureAwait(false);
            }
            connection = await Connect().WaitAsync(cancellationToken).ConfigureAwait(false);
        }
        catch (OperationCanceledException)
        {
            throw new UnsentException(cancellationToken);
        }
        return await connection.SendAsync(command, timeout, cancellationToken).ConfigureAwait(false);
    }

    private Task<Connection> Connect()
    {
        lock (_gate)
        {
            ObjectDisposedException.ThrowIf(_disposed, typeof(PenstockClient));
            if (_dial is { IsCompleted: false })
            {
                dialer.ThrowIfBroken();
            }
            else if (!IsOpen(_dial, out _))
            {
                _dial = dialer.DialAsync(shared: true);
            }
            return _dial!;
        }
    }

    private static bool IsOpen(Task<Connection>? dial, out Connection connection)
    {
        connection = dial is { IsCompletedSuccessfully: true } ? dial.Result : null!;
        return connection is { Failure: null };
    }
}
