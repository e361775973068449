using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Timeouts;

namespace Penstock;

/// <summary>One run of the handler under a claim. It ends the claim before the client has the whole answer.</summary>
internal sealed class Attempt(HttpContext context, IdempotencyOptions options, Reporter reporter, TimeProvider time)
    : ResponseRecorder(context, options.MaxResponseSize), IIdempotencyFeature, IDisposable
{
    // How long a handler may have run before the loss of its client cancels it after all, or an endless stream would never end.
    private static readonly TimeSpan OrphanLimit = TimeSpan.FromHours(1);

    private static readonly Problem NotSaved = Problem.NotSaved.Saying("Retry with the same key to get the answer.").Soon();

    private readonly CancellationTokenSource _stop = new(Timeout.InfiniteTimeSpan, time);
    private readonly long _started = time.GetTimestamp();
    private ITimer? _flushTimer;
    private volatile bool _lost;
    private bool _notRun;
    private bool _unknown;
    private bool _gaveUp;

    public required string Key { get; init; }

    public required int Number { get; init; }

    int IIdempotencyFeature.Attempt => Number;

    protected override bool ShouldStream => WantsToStream || IsTooLarge || HeaderRules.IsEventStream(Headers.ContentType);

    // Whoever gave up on the work, or on a service behind it, does not know whether it went on.
    private bool TimedOut => StatusCode is StatusCodes.Status408RequestTimeout or StatusCodes.Status502BadGateway or StatusCodes.Status504GatewayTimeout;

    // Middleware further in, such as a lock, may have refused the request.
    private bool NotRun => _notRun || Context.Features.Get<HandlerSkipped>() is not null;

    public void MarkNotRun() => _notRun = true;

    public void MarkOutcomeUnknown() => _unknown = true;

    /// <summary>Cancels the handler, because its key was taken over or settled.</summary>
    public void Lose()
    {
        _lost = true;
        _stop.Cancel();
    }

    public void Dispose()
    {
        _flushTimer?.Dispose();
        _stop.Dispose();
    }

    public async Task RunAsync(RequestDelegate handler, HeldClaim claim)
    {
        // The handler outlives its client, but not a timeout that the service set.
        var timeout = Context.Features.Get<IHttpRequestTimeoutFeature>()?.RequestTimeoutToken ?? default;
        using var onTimeout = timeout.Register(_stop.Cancel);
        using var onHangUp = Context.RequestAborted.Register(StopWhenOrphaned);
        Context.Features.Set<IIdempotencyFeature>(this);

        bool send;
        try
        {
            await RunAsync(request => Replay.OfferOnlyGzipAsync(request, handler), _stop.Token);
            send = await ConcludeAsync(claim);
        }
        catch (Exception e) when (ErrorPageMayAnswer(e) && Context.Features.Get<ErrorPageHold>() is { } hold)
        {
            hold.Begin(page => ConcludeFailureAsync(claim, page));
            throw;
        }
        catch (Exception e)
        {
            _unknown |= !NotRun;
            await EndWithoutAnswerAsync(claim);
            if (!_lost || e is not OperationCanceledException)
            {
                throw;
            }
            await WithholdAsync(IdempotencyMiddleware.OutcomeUnknown);
            return;
        }

        await (send ? FinishAsync() : WithholdAsync(_unknown ? IdempotencyMiddleware.OutcomeUnknown : NotSaved));
    }

    protected override ValueTask OnStartedAsync()
    {
        // A handler that is cancelled and returns in silence has not answered 200.
        _gaveUp = HasReturned && _stop.IsCancellationRequested && StatusCode == StatusCodes.Status200OK;
        return default;
    }

    // The framework flushes after every write, so only a handler that goes on running after a flush means to stream.
    protected override void OnHeld() => _flushTimer ??= time.CreateTimer(_ => StreamNow(), null, options.FlushGrace, Timeout.InfiniteTimeSpan);

    /// <returns>Whether the client may have the handler's answer.</returns>
    private async Task<bool> ConcludeAsync(HeldClaim claim)
    {
        var response = Context.Response;

        // The framework's JSON writer stops in silence when it is cancelled, so a body of no declared length may be cut short.
        _gaveUp |= _stop.IsCancellationRequested && response is { ContentLength: null, ContentType: not null };
        _unknown |= !NotRun && (_gaveUp || IsBroken || (TimedOut && options.ShouldStore(response)));
        _unknown |= !NotRun && options.OnUnknown == OnUnknown.Retry && StatusCode >= 500 && IdempotencyOptions.StoreFinal(response);
        if (_unknown || NotRun || !options.ShouldStore(response))
        {
            await EndWithoutAnswerAsync(claim);
            return !(_gaveUp && _unknown);
        }
        return await SaveAsync(claim, ToResponse());
    }

    private bool ErrorPageMayAnswer(Exception e) =>
        e is not (OperationCanceledException or LockLostException) && !(_unknown || NotRun || IsStreaming || _stop.IsCancellationRequested);

    // An exception that the application turns into a 4xx is its way to answer. Any other leaves the outcome unknown.
    private async Task ConcludeFailureAsync(HeldClaim claim, byte[]? page)
    {
        var response = Context.Response;
        _unknown = page is null || response.HasStarted
            || StatusCode is < 400 or >= StatusCodes.Status499ClientClosedRequest || TimedOut || !options.ShouldStore(response);
        if (_unknown)
        {
            await EndWithoutAnswerAsync(claim);
        }
        else if (!await SaveAsync(claim, ToErrorResponse(page!)))
        {
            await WithholdAsync(NotSaved);
            return;
        }
        if (page is { Length: > 0 })
        {
            await response.Body.WriteAsync(page);
        }
    }

    private StoredResponse ToErrorResponse(byte[] page)
    {
        var headers = HeaderRules.Own(OuterHeaders, Headers);
        headers.ContentLength = page.Length;
        return new StoredResponse(StatusCode, HeaderRules.Storable(headers), page);
    }

    private async Task<bool> SaveAsync(HeldClaim claim, StoredResponse answer)
    {
        ReplayHeaders.MarkEchoes(answer.Headers, Context.Request.Headers);
        var result = answer.Encode();
        if (result.Length > options.MaxResponseSize)
        {
            result = (answer = answer with { TooLarge = true }).Encode();
        }
        return Report(answer.TooLarge ? "too_large" : "stored", await claim.CompleteAsync(result), claim) != Ending.Delayed;
    }

    private async Task EndWithoutAnswerAsync(HeldClaim claim) =>
        Report(_unknown ? "unknown" : "released", await (_unknown ? claim.AbandonAsync() : claim.AbortAsync()), claim);

    // Nobody may ever hold an answer that a retry might contradict.
    private Task WithholdAsync(Problem problem)
    {
        if (Context.Response.HasStarted)
        {
            Abort();
            return Task.CompletedTask;
        }
        Discard();
        return problem.WriteAsync(Context.Response);
    }

    private Ending Report(string outcome, Ending ending, HeldClaim claim)
    {
        outcome = ending switch
        {
            Ending.Recorded => outcome,
            Ending.Lost => "lost",
            Ending.Delayed => "delayed",
            _ => "unknown",
        };
        reporter.Report(IdempotencyMiddleware.Kind, outcome, claim.Failure);
        return ending;
    }

    private void StopWhenOrphaned() =>
        _stop.CancelAfter(TimeSpan.FromTicks(Math.Max((OrphanLimit - time.GetElapsedTime(_started)).Ticks, 0)));
}
