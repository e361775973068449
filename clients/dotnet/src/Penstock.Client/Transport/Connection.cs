using System.Buffers;
using System.Diagnostics;
using System.IO.Pipelines;
using System.Net.Sockets;

namespace Penstock;

/// <summary>
/// One socket that many calls share. Commands queued while a write is under way leave together in the next one, and
/// replies are matched to calls by their order. A cancelled call keeps its place in that order.
/// </summary>
internal sealed class Connection : IDisposable
{
    private const int BufferSize = 64 << 10;

    private readonly Socket _socket;
    private readonly Stream _stream;
    private readonly TimeSpan _timeout;
    private readonly TimeProvider _time;
    private readonly ITimer _watchdog;
    private readonly RespParser _parser = new();

    // Writers never wait for room: the watchdog bounds the backlog by dropping a connection that falls behind.
    private readonly Pipe _outbox = new(new PipeOptions(pauseWriterThreshold: 0, minimumSegmentSize: BufferSize, useSynchronizationContext: false));

    // Guards the outbox's writer, _calls and _failure, so that commands and calls are queued in the same order.
    private readonly Lock _gate = new();
    private readonly Queue<Call> _calls = new();
    private readonly TaskCompletionSource _closed = new(TaskCreationOptions.RunContinuationsAsynchronously);
    private volatile Exception? _failure;
    private volatile Task _checkup = Task.CompletedTask;
    private TimeSpan _deferral; // of the next reply

    public Connection(Socket socket, Stream stream, TimeSpan timeout, TimeProvider time)
    {
        (_socket, _stream, _timeout, _time) = (socket, stream, timeout, time);

        // These outlive the request that happened to connect, and must not keep its context alive.
        using var detached = ExecutionContext.SuppressFlow();
        var tick = TimeSpan.FromMilliseconds(Math.Clamp(timeout.TotalMilliseconds / 8, 1, 250));
        _watchdog = time.CreateTimer(_ => DropIfOverdue(), null, tick, tick);
        _ = Task.Run(WriteAsync);
        _ = Task.Run(ReadAsync);
    }

    /// <summary>What closed the connection, or null while it is open.</summary>
    public Exception? Failure => _failure;

    /// <summary>Ends when the connection does.</summary>
    public Task Closed => _closed.Task;

    /// <summary>Which of the client's addresses it leads to.</summary>
    public int Endpoint { get; init; }

    /// <summary>Whether the server was told that it may leave the wait for a silent near cache to this side.</summary>
    public bool Defers { get; init; }

    /// <summary>Runs after the server has answered that it is unavailable, and closes the connection if a ping fails too.</summary>
    public Task Checkup => _checkup;

    /// <summary>Sees each reply first, and takes those that answer no call. It runs on the reader and must not block.</summary>
    public Func<RespValue, bool>? Pushes { get; set; }

    public Task<RespValue> SendAsync(Command command, TimeSpan timeout, CancellationToken cancellationToken)
    {
        var call = new Call(command, _time.GetTimestamp(), timeout, cancellationToken);
        lock (_gate)
        {
            if (_failure is not null)
            {
                call.Fail(new NotRunException(_failure.Message));
            }
            else if (!call.Task.IsCanceled)
            {
                _calls.Enqueue(call);
                command.WriteTo(_outbox.Writer);
                _ = _outbox.Writer.FlushAsync(CancellationToken.None).Preserve();
            }
        }
        return call.Task;
    }

    /// <summary>
    /// Tells the server that nothing more will come, which ends a parked wait. Unlike a close it still lets through a
    /// reply that was on its way, and the connection ends with that reply or the server's own close.
    /// </summary>
    public void HangUp()
    {
        try
        {
            _socket.Shutdown(SocketShutdown.Send);
        }
        catch (Exception e) when (e is SocketException or ObjectDisposedException)
        {
            Close(e);
        }
    }

    public void Dispose() => Close(new ObjectDisposedException(nameof(PenstockClient)));

    private async Task WriteAsync()
    {
        try
        {
            await _outbox.Reader.CopyToAsync(_stream).ConfigureAwait(false);
        }
        catch (Exception e)
        {
            Close(e);
        }
        await _outbox.Reader.CompleteAsync().ConfigureAwait(false);
    }

    private async Task ReadAsync()
    {
        PipeReader? inbox = null;
        try
        {
            inbox = PipeReader.Create(_stream, new StreamPipeReaderOptions(bufferSize: BufferSize, leaveOpen: true));
            ReadResult read;
            do
            {
                read = await inbox.ReadAsync().ConfigureAwait(false);
                inbox.AdvanceTo(Dispatch(read.Buffer), read.Buffer.End);
            }
            while (!read.IsCompleted);
            Close(new EndOfStreamException("The server closed the connection."));
        }
        catch (Exception e)
        {
            Close(e);
        }
        inbox?.Complete();
    }

    private SequencePosition Dispatch(ReadOnlySequence<byte> buffer)
    {
        var input = new SequenceReader<byte>(buffer);
        while (_parser.TryRead(ref input, out var reply))
        {
            if (Pushes?.Invoke(reply) == true)
            {
                continue;
            }
            if (Defers && reply.AsDeferral() is { } deferral)
            {
                _deferral = deferral;
                continue;
            }
            if (reply.Kind == RespKind.Error)
            {
                Heed(reply.AsString());
            }
            Call? call;
            lock (_gate)
            {
                _calls.TryDequeue(out call);
            }
            (call ?? throw new InvalidDataException($"The server sent a reply that no call asked for: {reply}")).Answer(reply, _deferral);
            _deferral = default;
        }
        return input.Position;
    }

    private void Heed(string error)
    {
        if (error.StartsWith("UNAVAILABLE NOTRUN ", StringComparison.Ordinal))
        {
            throw new NotRunException("The node is stopping.");
        }
        if (error.StartsWith("UNAVAILABLE ", StringComparison.Ordinal) && _checkup.IsCompleted)
        {
            _checkup = CheckUpAsync();
        }
    }

    private async Task CheckUpAsync()
    {
        try
        {
            using var ping = new Command("PING");
            await SendAsync(ping, _timeout, CancellationToken.None).ConfigureAwait(false);
        }
        catch (PenstockException e)
        {
            Close(new IOException(e.Message, e));
        }
    }

    private void DropIfOverdue()
    {
        Call? oldest;
        lock (_gate)
        {
            _calls.TryPeek(out oldest);
        }
        if (oldest is not null && _time.GetElapsedTime(oldest.Started) >= oldest.Timeout)
        {
            Close(new TimeoutException($"The server did not answer within {oldest.Timeout}."));
        }
    }

    private void Close(Exception cause)
    {
        Call[] unanswered;
        lock (_gate)
        {
            if (_failure is not null)
            {
                return;
            }
            _failure = cause;
            _outbox.Writer.Complete();
            unanswered = [.. _calls];
            _calls.Clear();
        }

        _watchdog.Dispose();
        _closed.SetResult();

        // A reset, where a polite close would have the kernel deliver unsent charges long after their callers gave up.
        _socket.Close(timeout: 0);
        _stream.Dispose();
        foreach (var call in unanswered)
        {
            call.Fail(cause);
        }
    }

    private sealed class Call : TaskCompletionSource<RespValue>
    {
        private readonly Action<RespValue>? _unclaimed;
        private readonly TaskCompletionSource? _settled;
        private readonly CancellationTokenRegistration _registration;

        public Call(Command command, long started, TimeSpan timeout, CancellationToken cancellationToken)
            : base(TaskCreationOptions.RunContinuationsAsynchronously)
        {
            (_unclaimed, _settled, Started, Timeout) = (command.Unclaimed, command.Settled, started, timeout);
            _registration = cancellationToken.UnsafeRegister(static (call, token) => ((Call)call!).TrySetCanceled(token), this);
        }

        public long Started { get; }

        public TimeSpan Timeout { get; }

        public void Answer(RespValue reply, TimeSpan after = default)
        {
            if (after > TimeSpan.Zero)
            {
                _ = AnswerLaterAsync(reply, after);
                return;
            }
            _registration.Unregister();
            if (reply.Kind == RespKind.Error)
            {
                End(PenstockException.FromReply(reply.AsString()));
            }
            else if (!TrySetResult(reply))
            {
                _unclaimed?.Invoke(reply);
                _settled?.TrySetResult();
            }
        }

        public void Fail(Exception cause)
        {
            _registration.Unregister();
            End(PenstockException.Outage(cause, notSent: cause is NotRunException));
        }

        private void End(PenstockException failure)
        {
            if (!TrySetException(failure) && !failure.MayHaveRun)
            {
                _settled?.TrySetResult();
            }
        }

        // The time is real, like the lease that it outwaits. Timers follow a coarser clock, and can fire early.
        private async Task AnswerLaterAsync(RespValue reply, TimeSpan after)
        {
            for (var began = Stopwatch.GetTimestamp(); after - Stopwatch.GetElapsedTime(began) is { Ticks: > 0 } left;)
            {
                await System.Threading.Tasks.Task.Delay((int)Command.Milliseconds(left)).ConfigureAwait(false);
            }
            Answer(reply);
        }
    }
}

/// <summary>A command did not run: its connection had closed already, or a node that is stopping said so.</summary>
internal sealed class NotRunException(string message) : IOException(message);
