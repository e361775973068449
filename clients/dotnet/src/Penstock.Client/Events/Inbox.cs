namespace Penstock;

/// <summary>A message as it arrived. One without a channel marks a gap.</summary>
internal sealed record Message(string? Channel, byte[] Bytes)
{
    private const int Overhead = 64;

    public int Size => Overhead + (Channel?.Length ?? 0) + Bytes.Length;
}

/// <summary>The messages that a subscriber has not read yet. It never makes the connection wait.</summary>
internal sealed class Inbox
{
    private const int MaxBacklog = 32 << 20;

    private static readonly Message Gap = new(null, []);

    // Guards all the fields below.
    private readonly Lock _gate = new();
    private readonly Queue<Message> _messages = new();
    private TaskCompletionSource? _news;
    private long _size;
    private bool _endsWithGap;
    private bool _interrupted;
    private bool _closed;
    private Exception? _failure;

    public void Put(Message message)
    {
        lock (_gate)
        {
            if (_size + message.Size > MaxBacklog)
            {
                Clear();
                Add(Gap);
            }
            Add(message);
        }
    }

    /// <summary>Marks a gap, which is not handed out before <see cref="Resume"/>: a reload before that could miss more.</summary>
    public void Interrupt()
    {
        lock (_gate)
        {
            _interrupted = true;
            if (_messages.Count == 0 || !_endsWithGap)
            {
                Add(Gap);
            }
        }
    }

    public void Resume()
    {
        lock (_gate)
        {
            _interrupted = false;
            Wake();
        }
    }

    public void Close(Exception? failure = null)
    {
        lock (_gate)
        {
            (_failure, _closed) = (_closed ? _failure : failure, true);
            Clear();
            Wake();
        }
    }

    /// <returns>The next message, or null once the inbox is closed without a failure.</returns>
    public async Task<Message?> TakeAsync(CancellationToken cancellationToken)
    {
        while (true)
        {
            cancellationToken.ThrowIfCancellationRequested();
            Task news;
            lock (_gate)
            {
                if (_closed)
                {
                    return _failure is null ? null : throw _failure;
                }
                if (_messages.TryPeek(out var next) && (next.Channel is not null || !_interrupted))
                {
                    _size -= next.Size;
                    return _messages.Dequeue();
                }
                news = (_news ??= new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
            }
            await news.WaitAsync(cancellationToken).ConfigureAwait(false);
        }
    }

    private void Add(Message message)
    {
        _messages.Enqueue(message);
        _size += message.Size;
        _endsWithGap = message.Channel is null;
        Wake();
    }

    private void Clear()
    {
        _messages.Clear();
        _size = 0;
    }

    private void Wake()
    {
        _news?.SetResult();
        _news = null;
    }
}
