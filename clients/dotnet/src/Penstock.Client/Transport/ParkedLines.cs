namespace Penstock;

/// <summary>Connections for calls that are large or wait on the server, one call each, so that none holds up the replies behind it.</summary>
internal sealed class ParkedLines(Dialer dialer, PenstockClientOptions options) : IDisposable
{
    private const int MaxIdle = 32;

    private readonly SemaphoreSlim _slots = new(options.MaxParkedCalls);

    // Guards the three fields below.
    private readonly Lock _gate = new();
    private readonly Stack<Connection> _idle = new();
    private readonly HashSet<Connection> _busy = [];
    private bool _disposed;

    /// <summary>Queues for one of the slots that bound the number of connections.</summary>
    /// <returns>The slot, or null if the wait ran out first.</returns>
    public async Task<IDisposable?> EnterAsync(TimeSpan wait, CancellationToken cancellationToken)
    {
        var timeout = wait.TotalMilliseconds < int.MaxValue ? wait : Timeout.InfiniteTimeSpan;
        return await _slots.WaitAsync(timeout, cancellationToken).ConfigureAwait(false) ? new Slot(_slots) : null;
    }

    /// <summary>Sends a command for a caller that holds a slot.</summary>
    public async Task<RespValue> SendAsync(Command command, TimeSpan wait, CancellationToken cancellationToken)
    {
        cancellationToken.ThrowIfCancellationRequested();
        var connection = await TakeAsync().ConfigureAwait(false);
        var reply = connection.SendAsync(command, wait + options.CommandTimeout, CancellationToken.None);
        await ((Task)reply).WaitAsync(cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        if (!reply.IsCompleted)
        {
            _ = WithdrawAsync(connection, reply, command.Unclaimed);
            throw new OperationCanceledException(cancellationToken);
        }
        Return(connection);
        return await reply.ConfigureAwait(false);
    }

    public void Dispose()
    {
        lock (_gate)
        {
            _disposed = true;
            foreach (var connection in _idle.Concat(_busy))
            {
                connection.Dispose();
            }
            _idle.Clear();
        }
    }

    // The server may have granted the claim just as the caller cancelled, so the reply is still awaited.
    private async Task WithdrawAsync(Connection connection, Task<RespValue> reply, Action<RespValue>? unclaimed)
    {
        connection.HangUp();
        await ((Task)reply).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        connection.Dispose();
        Return(connection);
        if (reply.IsCompletedSuccessfully)
        {
            unclaimed?.Invoke(reply.Result);
        }
    }

    private async Task<Connection> TakeAsync()
    {
        var connection = TakeIdle() ?? await dialer.DialAsync().ConfigureAwait(false);
        lock (_gate)
        {
            _busy.Add(connection);
            if (_disposed)
            {
                connection.Dispose();
            }
        }
        return connection;
    }

    private Connection? TakeIdle()
    {
        lock (_gate)
        {
            ObjectDisposedException.ThrowIf(_disposed, typeof(PenstockClient));
            while (_idle.TryPop(out var connection))
            {
                if (connection.Failure is null && connection.Endpoint == dialer.Current && connection.Checkup.IsCompleted)
                {
                    return connection;
                }
                connection.Dispose();
            }
            return null;
        }
    }

    private void Return(Connection connection)
    {
        lock (_gate)
        {
            _busy.Remove(connection);
            if (connection.Failure is null && _idle.Count < MaxIdle)
            {
                _idle.Push(connection);
                return;
            }
        }
        connection.Dispose();
    }

    private sealed class Slot(SemaphoreSlim slots) : IDisposable
    {
        public void Dispose() => slots.Release();
    }
}
