using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>A request's body that keeps what has been read of it in a <see cref="Spool"/>, so that it can be read again.</summary>
internal sealed class SpooledBody : Stream
{
    private readonly HttpContext _context;
    private readonly Stream _source;
    private readonly Spool _spool;

    // The pool may still reach this after the request, so it is left to the collector.
    private readonly CancellationTokenSource _refused = new();
    private bool _complete;

    public SpooledBody(HttpContext context)
    {
        (_context, _source, _spool) = (context, context.Request.Body, new Spool(context));
        _spool.AllowEviction(() => _ = _refused.CancelAsync());
    }

    /// <summary>Whether there was no room for the body, so that reading it fails.</summary>
    public bool Refused => _refused.IsCancellationRequested;

    public override bool CanRead => true;

    public override bool CanSeek => true;

    public override bool CanWrite => false;

    /// <summary>Gets how much has arrived.</summary>
    public override long Length => _spool.Length;

    public override long Position
    {
        get;
        set => field = value >= 0 && (_complete || value <= Length) ? value : throw new ArgumentOutOfRangeException(nameof(value));
    }

    public override int Read(byte[] buffer, int offset, int count) => Read(buffer.AsSpan(offset, count));

    public override int Read(Span<byte> buffer)
    {
        if (!_complete && Position == Length && !buffer.IsEmpty)
        {
            return Keep(buffer[..(Refused ? 0 : _source.Read(buffer))]);
        }
        var read = _spool.Read(Position, buffer);
        Position += read;
        return read;
    }

    public override Task<int> ReadAsync(byte[] buffer, int offset, int count, CancellationToken cancellationToken) =>
        ReadAsync(buffer.AsMemory(offset, count), cancellationToken).AsTask();

    public override async ValueTask<int> ReadAsync(Memory<byte> buffer, CancellationToken cancellationToken = default)
    {
        if (_complete || Position < Length || buffer.IsEmpty)
        {
            return Read(buffer.Span);
        }
        using var either = Length > InFlight.Small ? CancellationTokenSource.CreateLinkedTokenSource(cancellationToken, _refused.Token) : null;
        var read = 0;
        try
        {
            read = await _source.ReadAsync(buffer, either?.Token ?? cancellationToken);
        }
        catch (OperationCanceledException) when (Refused)
        {
            // Keep says why.
        }
        return Keep(buffer.Span[..read]);
    }

    public override long Seek(long offset, SeekOrigin origin) =>
        Position = offset + origin switch { SeekOrigin.Begin => 0, SeekOrigin.Current => Position, _ => Length };

    public override void Flush()
    {
    }

    public override void SetLength(long value) => throw new NotSupportedException();

    public override void Write(byte[] buffer, int offset, int count) => throw new NotSupportedException();

    private int Keep(ReadOnlySpan<byte> bytes)
    {
        if (Refused || !_spool.TryAppend(bytes, keep: false))
        {
            _refused.Cancel();
            InFlight.Spill.Refuse(_context);
            throw new BadHttpRequestException(InFlight.NoRoom.Detail!, InFlight.NoRoom.Status);
        }
        if (bytes.IsEmpty)
        {
            _complete = true;
            _spool.AllowEviction(null);
        }
        Position = Length;
        return bytes.Length;
    }
}
