using System.IO.Pipelines;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace Penstock;

/// <summary>Holds back what an exception handler further out makes of a handler's exception, so that it can be stored first.</summary>
/// <remarks>It stands before all other middleware, and passes everything through until <see cref="Begin"/>.</remarks>
internal sealed class ErrorPageHold(HttpContext context) : IHttpResponseBodyFeature, IHttpResponseFeature
{
    private readonly IHttpResponseFeature _response = context.Features.GetRequiredFeature<IHttpResponseFeature>();
    private readonly IHttpResponseBodyFeature _client = context.Features.GetRequiredFeature<IHttpResponseBodyFeature>();
    private StreamResponseBodyFeature? _page;
    private Func<byte[]?, Task>? _conclude;
    private Stream? _stream;

    // Middleware such as compression takes the stream before the exception, and writes the page to it afterwards.
    public Stream Stream => _stream ??= new BodyStream((bytes, ct) => Body.Stream.WriteAsync(bytes, ct), ct => Body.Stream.FlushAsync(ct));

    public PipeWriter Writer => Body.Writer;

    public int StatusCode { get => _response.StatusCode; set => _response.StatusCode = value; }

    public string? ReasonPhrase { get => _response.ReasonPhrase; set => _response.ReasonPhrase = value; }

    public IHeaderDictionary Headers { get => _response.Headers; set => _response.Headers = value; }

    public bool HasStarted => _response.HasStarted || _page?.Stream.Length > 0;

    Stream IHttpResponseFeature.Body { get => Stream; set => throw new NotSupportedException("Set HttpResponse.Body instead."); }

    private IHttpResponseBodyFeature Body => _page ?? _client;

    /// <param name="conclude">Gets the page to send, or null if nothing handled the exception.</param>
    public void Begin(Func<byte[]?, Task> conclude)
    {
        (_page, _conclude) = (new StreamResponseBodyFeature(new MemoryStream()), conclude);
        context.Request.Headers.AcceptEncoding = "identity"; // a retry may not accept the coding that this request does
    }

    /// <summary>Says that there will be no page, and passes everything through again.</summary>
    public Task CancelAsync() => ConcludeAsync(null);

    public void DisableBuffering() => Body.DisableBuffering();

    public Task StartAsync(CancellationToken cancellationToken = default) => Body.StartAsync(cancellationToken);

    public Task SendFileAsync(string path, long offset, long? count, CancellationToken cancellationToken = default) =>
        Body.SendFileAsync(path, offset, count, cancellationToken);

    public Task CompleteAsync() => Body.CompleteAsync();

    public void OnStarting(Func<object, Task> callback, object state) => _response.OnStarting(callback, state);

    public void OnCompleted(Func<object, Task> callback, object state) => _response.OnCompleted(callback, state);

    public async Task RunAsync(RequestDelegate next)
    {
        context.Features.Set(this);
        context.Features.Set<IHttpResponseFeature>(this);
        context.Features.Set<IHttpResponseBodyFeature>(this);
        try
        {
            await next(context);
            if (_page is not null)
            {
                await _page.CompleteAsync();
                context.Features.Set<IHttpResponseBodyFeature>(this);
                await ConcludeAsync(((MemoryStream)_page.Stream).ToArray());
            }
        }
        finally
        {
            await CancelAsync();
            context.Features.Set(_response);
            context.Features.Set(_client);
        }
    }

    private Task ConcludeAsync(byte[]? page)
    {
        var conclude = _conclude;
        (_page, _conclude) = (null, null);
        return conclude?.Invoke(page) ?? Task.CompletedTask;
    }
}
