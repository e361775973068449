using System.Buffers;
using System.IO.Pipelines;
using Microsoft.AspNetCore.Diagnostics;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace Penstock;

/// <summary>Stands between a handler and its client, to keep the answer for storing.</summary>
/// <remarks>
/// It holds the answer until told to stream, and even then the client lacks the end until <see cref="FinishAsync"/>: the
/// last chunk, or the last byte of a declared length. The handler does not learn that the client hung up, so it finishes
/// its answer for those who come next. Status and headers go straight to the real response, which checks them as usual.
/// </remarks>
internal abstract class ResponseRecorder : PipeWriter, IHttpResponseFeature, IHttpResponseBodyFeature, IHttpRequestLifetimeFeature
{
    private const int ChunkSize = 64 << 10;

    private readonly IHttpResponseFeature _response;
    private readonly IHttpResponseBodyFeature _body;
    private readonly IHttpRequestLifetimeFeature? _lifetime;
    private readonly Spool _spool;
    private readonly Callbacks _onStarting = new();

    // Set for the code that a write to the client runs, such as compression and outer middleware's OnStarting callbacks.
    private readonly AsyncLocal<bool> _sending = new();

    // Guards the two fields below, by which StreamNow sends what was flushed while the handler goes on.
    private readonly Lock _gate = new();
    private bool _holding;
    private Task _lateSend = Task.CompletedTask;

    private ArrayBufferWriter<byte> _buffer = new(); // what follows the spool's bytes
    private Stream? _stream;
    private long _limit;
    private long _written;
    private long _flushed;
    private ReadOnlyMemory<byte> _flushedBytes;
    private long? _declaredLength;
    private long _forwarded;
    private byte? _lastByte;
    private bool _keeping = true;
    private bool _clientGone;

    protected ResponseRecorder(HttpContext context, long limit)
    {
        (Context, _limit, _spool) = (context, limit, new Spool(context));
        _response = context.Features.GetRequiredFeature<IHttpResponseFeature>();
        _body = context.Features.GetRequiredFeature<IHttpResponseBodyFeature>();
        _lifetime = context.Features.Get<IHttpRequestLifetimeFeature>();
        OuterHeaders = _response.Headers.Copy();
    }

    /// <summary>The headers that the handler set, known once it has started its answer.</summary>
    public IHeaderDictionary OwnHeaders { get; private set; } = null!;

    /// <summary>Whether the client has been sent part of the answer, so that it can no longer be replaced.</summary>
    public bool IsStreaming { get; private set; }

    /// <summary>Whether the handler dropped the connection, or wrote another length than it declared.</summary>
    public bool IsBroken => Aborted || (HasBody && _declaredLength is { } length && length != _written);

    public bool IsTooLarge => _written > _limit;

    public int StatusCode { get => _response.StatusCode; set => _response.StatusCode = value; }

    public string? ReasonPhrase { get => _response.ReasonPhrase; set => _response.ReasonPhrase = value; }

    public IHeaderDictionary Headers { get => _response.Headers; set => _response.Headers = value; }

    public bool HasStarted => OwnHeaders is not null;

    public CancellationToken RequestAborted { get; set; }

    public Stream Stream => _stream ??= new BodyStream(async (bytes, ct) => await WriteAsync(bytes, ct), FlushStreamAsync);

    public PipeWriter Writer => this;

    public override bool CanGetUnflushedBytes => true;

    public override long UnflushedBytes => _written - _flushed;

    Stream IHttpResponseFeature.Body { get => Stream; set => throw new NotSupportedException("Set HttpResponse.Body instead."); }

    bool IHttpResponseFeature.HasStarted => _sending.Value ? _response.HasStarted : HasStarted;

    protected HttpContext Context { get; }

    /// <summary>The headers that outer middleware had set before the handler ran.</summary>
    protected IHeaderDictionary OuterHeaders { get; }

    protected bool HasReturned { get; private set; }

    /// <summary>Whether the handler asked for its writes to reach the client as they come.</summary>
    protected bool WantsToStream { get; private set; }

    /// <summary>Whether to stop holding the answer. Asked at each flush once the handler has started it.</summary>
    protected abstract bool ShouldStream { get; }

    /// <summary>Whether the handler starts with no headers, so that one it sets counts even if outer middleware set the same.</summary>
    protected virtual bool HidesOuterHeaders => false;

    /// <summary>How much of the answer is kept for storing.</summary>
    protected long Kept => _keeping ? _written : 0;

    private ReadOnlyMemory<byte> Body => _spool.Length == 0 ? _buffer.WrittenMemory : _spool.ToArray(_buffer.WrittenSpan);

    private bool Aborted { get; set; }

    private bool HasBody => HeaderRules.AllowsBody(StatusCode) && !HttpMethods.IsHead(Context.Request.Method);

    /// <summary>Runs the handler, which sees <paramref name="cancellationToken"/> as its RequestAborted.</summary>
    public async Task RunAsync(RequestDelegate handler, CancellationToken cancellationToken)
    {
        RequestAborted = cancellationToken;
        Install(this, this, this);
        if (HidesOuterHeaders)
        {
            Headers.Clear();
        }
        try
        {
            await handler(Context);
            HasReturned = true;
            await StopHoldingAsync();
            KeepEmptyErrorEmpty();
            await FlushAsync(CancellationToken.None);
        }
        finally
        {
            await StopHoldingAsync().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            Install(_response, _body, _lifetime);
            if (HidesOuterHeaders && !HasStarted && !_response.HasStarted)
            {
                RestoreOuterHeaders();
            }

            // After an exception these belong to the error page, as they would without us.
            foreach (var callback in _onStarting.Reverse())
            {
                Context.Response.OnStarting(callback);
            }
        }
    }

    /// <summary>Gets the answer of a handler that has returned.</summary>
    public StoredResponse ToResponse() => new(StatusCode, HeaderRules.Storable(OwnHeaders), HasBody && _keeping ? Body : default)
    {
        Trailers = Context.Features.Get<IHttpResponseTrailersFeature>()?.Trailers is { Count: > 0 } trailers ? HeaderRules.Storable(trailers) : null,

        // A response that started behind our back was upgraded to another protocol.
        TooLarge = IsTooLarge || (_response.HasStarted && !IsStreaming),
    };

    /// <summary>Gives the client the rest of the answer.</summary>
    public async Task FinishAsync()
    {
        if (!IsStreaming && _written > 0 && HasBody && _declaredLength is null)
        {
            Headers.ContentLength = _written;
        }
        await SendSpooledAsync();
        await SendAsync(_lastByte is { } last ? new[] { last } : _buffer.WrittenMemory[(int)(_forwarded - _spool.Length)..], flush: false);
    }

    /// <summary>Undoes what the handler did to an answer that is still held, so that another can take its place.</summary>
    public void Discard()
    {
        RestoreOuterHeaders();
        (StatusCode, ReasonPhrase) = (StatusCodes.Status200OK, null);
    }

    public void OnStarting(Func<object, Task> callback, object state)
    {
        if (_sending.Value)
        {
            _response.OnStarting(callback, state);
            return;
        }
        if (HasStarted)
        {
            throw new InvalidOperationException("OnStarting cannot be set because the response has already started.");
        }
        _onStarting.Push(() => callback(state));
    }

    public void OnCompleted(Func<object, Task> callback, object state) => _response.OnCompleted(callback, state);

    public void Abort()
    {
        Aborted = true;
        _lifetime?.Abort();
    }

    public void DisableBuffering()
    {
        WantsToStream = true;
        _body.DisableBuffering();
    }

    public Task StartAsync(CancellationToken cancellationToken = default) => FlushAsync(cancellationToken).AsTask();

    public Task SendFileAsync(string path, long offset, long? count, CancellationToken cancellationToken = default) =>
        SendFileFallback.SendFileAsync(Stream, path, offset, count, cancellationToken);

    Task IHttpResponseBodyFeature.CompleteAsync() => StartAsync();

    public override Memory<byte> GetMemory(int sizeHint = 0) => _buffer.GetMemory(sizeHint);

    public override Span<byte> GetSpan(int sizeHint = 0) => _buffer.GetSpan(sizeHint);

    public override void Advance(int bytes)
    {
        _buffer.Advance(bytes);
        _written += bytes;
    }

    // In pieces, so that one huge write is not copied whole.
    public override async ValueTask<FlushResult> WriteAsync(ReadOnlyMemory<byte> source, CancellationToken cancellationToken = default)
    {
        for (; source.Length > ChunkSize; source = source[ChunkSize..])
        {
            this.Write(source.Span[..ChunkSize]);
            await FlushAsync(cancellationToken);
        }
        this.Write(source.Span);
        return await FlushAsync(cancellationToken);
    }

    public override async ValueTask<FlushResult> FlushAsync(CancellationToken cancellationToken = default)
    {
        cancellationToken.ThrowIfCancellationRequested();
        await StopHoldingAsync();
        if (!HasStarted)
        {
            await _onStarting.CallAsync();
            _declaredLength = Headers.ContentLength;
            OwnHeaders = HidesOuterHeaders ? Headers.Copy() : HeaderRules.Own(OuterHeaders, Headers);
            if (HidesOuterHeaders)
            {
                RestoreOuterHeaders();
                HeaderRules.Merge(Headers, OwnHeaders);
            }
            await OnStartedAsync();
        }
        if (_keeping && !IsTooLarge && _written > InFlight.Small && !HasRoom(_written))
        {
            _limit = 0;
        }
        if (IsTooLarge && _keeping)
        {
            _keeping = false;
            await OnTooLargeAsync();
        }
        if (_keeping && _buffer.WrittenCount > InFlight.Small)
        {
            MoveToSpool();
        }
        (_flushed, _flushedBytes) = (_written, _buffer.WrittenMemory);

        // Where the headers are the whole answer, sending them would be sending the end.
        if (IsStreaming || (HasBody && _declaredLength != 0 && !TryHold()))
        {
            await ForwardAsync();
        }
        if (!_keeping)
        {
            _spool.Dispose();
            _buffer.ResetWrittenCount();
            _forwarded = 0;
        }
        return default;
    }

    public override void CancelPendingFlush()
    {
    }

    public override void Complete(Exception? exception = null) => Aborted |= exception is not null;

    /// <summary>Called once, when the status and <see cref="OwnHeaders"/> are final.</summary>
    protected virtual ValueTask OnStartedAsync() => default;

    /// <summary>Called once, when the body outgrows the limit. From then on what is not streamed is dropped.</summary>
    protected virtual ValueTask OnTooLargeAsync() => default;

    /// <summary>Asked as a large body grows. Without room it counts as having outgrown the limit.</summary>
    protected virtual bool HasRoom(long size) => true;

    /// <summary>Called at each flush that is held back while the handler has more to write.</summary>
    protected virtual void OnHeld()
    {
    }

    /// <summary>Sets <see cref="WantsToStream"/>, and sends what is held without waiting for another flush. A timer may call it.</summary>
    protected void StreamNow()
    {
        lock (_gate)
        {
            WantsToStream |= !HasReturned;
            if (_holding)
            {
                (_holding, _lateSend) = (false, Task.Run(ForwardAsync));
            }
        }
    }

    private bool TryHold()
    {
        lock (_gate)
        {
            if (ShouldStream)
            {
                return false;
            }
            if (!HasReturned && _written != _declaredLength)
            {
                _holding = true;
                OnHeld();
            }
            return true;
        }
    }

    private Task StopHoldingAsync()
    {
        lock (_gate)
        {
            _holding = false;
            return _lateSend;
        }
    }

    // The framework flushes the pipe after every write, so that says nothing. A flush of the stream is the handler's own.
    private Task FlushStreamAsync(CancellationToken cancellationToken)
    {
        WantsToStream = true;
        return StartAsync(cancellationToken);
    }

    // No status code page follows a handler that started its answer or turned such pages off, and none may follow its copies.
    private void KeepEmptyErrorEmpty()
    {
        if (_written > 0 || !HasBody || StatusCode < StatusCodes.Status400BadRequest || Headers.ContentLength is not null)
        {
            return;
        }
        if (HasStarted)
        {
            OwnHeaders.ContentLength = 0;
        }
        if (!IsStreaming && (HasStarted || Context.Features.Get<IStatusCodePagesFeature>()?.Enabled == false))
        {
            Headers.ContentLength = 0;
        }
    }

    // The last byte stays behind, since it may have to be withheld.
    private void MoveToSpool()
    {
        var written = _buffer.WrittenSpan;
        var last = written[^1];
        _spool.TryAppend(written[..^1], keep: true);
        _buffer = _buffer.Capacity > 4 * ChunkSize ? new() : _buffer;
        _buffer.ResetWrittenCount();
        _buffer.Write([last]);
    }

    private async Task SendSpooledAsync()
    {
        var chunk = _forwarded < _spool.Length ? new byte[ChunkSize] : [];
        while (_forwarded < _spool.Length)
        {
            var read = _spool.Read(_forwarded, chunk);
            _forwarded += read;
            await SendAsync(chunk.AsMemory(0, read), flush: false);
        }
    }

    private async Task ForwardAsync()
    {
        IsStreaming = true;
        await SendSpooledAsync();
        var fresh = _flushedBytes[(int)(_forwarded - _spool.Length)..];
        _forwarded += fresh.Length;
        if (!fresh.IsEmpty && _flushed == _declaredLength)
        {
            _lastByte = fresh.Span[^1];
            fresh = fresh[..^1];
        }
        await SendAsync(fresh, flush: true);
    }

    private async Task SendAsync(ReadOnlyMemory<byte> bytes, bool flush)
    {
        if (_clientGone)
        {
            return;
        }
        _sending.Value = true;
        try
        {
            if (!bytes.IsEmpty)
            {
                await _body.Stream.WriteAsync(bytes, CancellationToken.None);
            }
            if (flush)
            {
                await _body.Stream.FlushAsync(CancellationToken.None);
            }
            _clientGone = _lifetime?.RequestAborted.IsCancellationRequested == true;
        }
        catch (Exception e) when (e is IOException or OperationCanceledException)
        {
            _clientGone = true;
        }
    }

    private void RestoreOuterHeaders()
    {
        Headers.Clear();
        HeaderRules.Merge(Headers, OuterHeaders);
    }

    private void Install(IHttpResponseFeature response, IHttpResponseBodyFeature body, IHttpRequestLifetimeFeature? lifetime)
    {
        Context.Features.Set(response);
        Context.Features.Set(body);
        Context.Features.Set(lifetime);
    }
}
