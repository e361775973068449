using System.IO.Pipelines;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace Penstock;

/// <summary>
/// Frees a request's permits before its client has the end of the answer, or the client's next request could be refused
/// because of its last. An answer of unknown length ends only when it is completed, or after the middleware has returned.
/// </summary>
internal sealed class PermitBody : IHttpResponseBodyFeature
{
    private readonly HttpResponse _response;
    private readonly IHttpResponseBodyFeature _inner;
    private readonly Func<Task> _release;
    private long _written;

    public PermitBody(HttpResponse response, IHttpResponseBodyFeature inner, Func<Task> release) =>
        (_response, _inner, _release, Stream, Writer) = (response, inner, release, new BodyStream(WriteAsync, FlushAsync), new BodyWriter(this));

    public Stream Stream { get; }

    public PipeWriter Writer { get; }

    private bool IsWhole => _written >= _response.ContentLength || _response.StatusCode is 204 or 205 or 304
        || HttpMethods.IsHead(_response.HttpContext.Request.Method);

    public void DisableBuffering() => _inner.DisableBuffering();

    public async Task StartAsync(CancellationToken cancellationToken = default)
    {
        await ReleaseIfWholeAsync();
        await _inner.StartAsync(cancellationToken);
    }

    public Task SendFileAsync(string path, long offset, long? count, CancellationToken cancellationToken = default) =>
        SendFileFallback.SendFileAsync(Stream, path, offset, count, cancellationToken);

    public async Task CompleteAsync()
    {
        await _release();
        await _inner.CompleteAsync();
    }

    private Task ReleaseIfWholeAsync() => IsWhole ? _release() : Task.CompletedTask;

    private async ValueTask WriteAsync(ReadOnlyMemory<byte> bytes, CancellationToken cancellationToken)
    {
        // All but the last byte still go out under the permit, however slowly the client reads.
        _written += bytes.Length;
        if (_written == _response.ContentLength && bytes.Length > 1 && !HttpMethods.IsHead(_response.HttpContext.Request.Method))
        {
            await _inner.Stream.WriteAsync(bytes[..^1], cancellationToken);
            bytes = bytes[^1..];
        }
        await ReleaseIfWholeAsync();
        await _inner.Stream.WriteAsync(bytes, cancellationToken);
    }

    private async Task FlushAsync(CancellationToken cancellationToken)
    {
        await ReleaseIfWholeAsync();
        await _inner.Stream.FlushAsync(cancellationToken);
    }

    private sealed class BodyWriter(PermitBody body) : PipeWriter
    {
        public override bool CanGetUnflushedBytes => Inner.CanGetUnflushedBytes;

        public override long UnflushedBytes => Inner.UnflushedBytes;

        private PipeWriter Inner => body._inner.Writer;

        public override Memory<byte> GetMemory(int sizeHint = 0) => Inner.GetMemory(sizeHint);

        public override Span<byte> GetSpan(int sizeHint = 0) => Inner.GetSpan(sizeHint);

        public override void Advance(int bytes)
        {
            Inner.Advance(bytes);
            body._written += bytes;
        }

        public override async ValueTask<FlushResult> FlushAsync(CancellationToken cancellationToken = default)
        {
            await body.ReleaseIfWholeAsync();
            return await Inner.FlushAsync(cancellationToken);
        }

        public override void CancelPendingFlush() => Inner.CancelPendingFlush();

        public override void Complete(Exception? exception = null)
        {
            body._release().GetAwaiter().GetResult();
            Inner.Complete(exception);
        }

        public override async ValueTask CompleteAsync(Exception? exception = null)
        {
            await body._release();
            await Inner.CompleteAsync(exception);
        }
    }
}
