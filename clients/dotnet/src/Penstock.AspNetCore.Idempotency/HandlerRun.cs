using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Timeouts;

namespace Penstock;

/// <summary>One run of the handler, whose answer is recorded so that it can be saved before the client has all of it.</summary>
internal abstract class HandlerRun(HttpContext context, IdempotencyOptions options, TimeProvider time)
    : ResponseRecorder(context, options.MaxResponseSize), IIdempotencyFeature, IDisposable
{
    protected static readonly Problem NotSaved = Problem.NotSaved.Saying("Retry with the same key to get the answer.").Soon();

    // How long a handler may have run before the loss of its client cancels it after all, or an endless stream would never end.
    private static readonly TimeSpan OrphanLimit = TimeSpan.FromHours(1);

    private readonly CancellationTokenSource _stop = new(Timeout.InfiniteTimeSpan, time);
    private readonly long _started = time.GetTimestamp();
    private bool _notRun;

    public required string Key { get; init; }

    public required int Number { get; init; }

    int IIdempotencyFeature.Attempt => Number;

    protected IdempotencyOptions Options => options;

    protected TimeProvider Time => time;

    protected bool IsCancelled => _stop.IsCancellationRequested;

    // Whoever gave up on the work, or on a service behind it, does not know whether it went on.
    protected bool TimedOut => StatusCode is StatusCodes.Status408RequestTimeout or StatusCodes.Status502BadGateway or StatusCodes.Status504GatewayTimeout;

    protected bool IsClientError => Context.Response.MeantStatus() is >= 400 and < StatusCodes.Status499ClientClosedRequest && !TimedOut;

    // Middleware further in, such as a lock, may have refused the request.
    protected bool NotRun => _notRun || Context.Features.Get<HandlerSkipped>() is not null;

    protected bool Unknown { get; set; }

    public void MarkNotRun() => _notRun = true;

    public void MarkOutcomeUnknown() => Unknown = true;

    public virtual void Dispose() => _stop.Dispose();

    protected void Cancel() => _stop.Cancel();

    /// <summary>Runs the handler. It outlives a client that can retry with its key, but not a timeout that the service set.</summary>
    protected async Task RunHandlerAsync(RequestDelegate handler, bool hasKey = true)
    {
        var timeout = Context.Features.Get<IHttpRequestTimeoutFeature>()?.RequestTimeoutToken ?? default;
        using var onTimeout = timeout.Register(Cancel);
        using var onHangUp = Context.RequestAborted.Register(hasKey ? StopWhenOrphaned : Cancel);
        Context.Features.Set<IIdempotencyFeature>(hasKey ? this : null);
        Context.WatchRefusals();
        await RunAsync(request => Replay.OfferOnlyGzipAsync(request, handler), _stop.Token);
    }

    protected bool ErrorPageMayAnswer(Exception e) =>
        e is not (OperationCanceledException or LockLostException) && !(Unknown || NotRun || IsStreaming || IsCancelled) && options.IsFinal?.Invoke(e) != false;

    protected StoredResponse ToErrorResponse(byte[] page)
    {
        var headers = HeaderRules.Own(OuterHeaders, Headers);
        headers.ContentLength = page.Length;
        return new StoredResponse(StatusCode, HeaderRules.Storable(headers), page);
    }

    protected ReadOnlyMemory<byte> Encode(StoredResponse answer)
    {
        ReplayHeaders.MarkEchoes(answer.Headers, Context.Request.Headers);
        return answer.Encode();
    }

    // Nobody may ever hold an answer that a retry might contradict.
    protected Task WithholdAsync(Problem problem)
    {
        if (Context.Response.HasStarted)
        {
            Abort();
            return Task.CompletedTask;
        }
        Discard();
        return problem.WriteAsync(Context.Response);
    }

    private void StopWhenOrphaned() =>
        _stop.CancelAfter(TimeSpan.FromTicks(Math.Max((OrphanLimit - time.GetElapsedTime(_started)).Ticks, 0)));
}
