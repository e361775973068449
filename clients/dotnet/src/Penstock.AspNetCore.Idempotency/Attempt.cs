using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>One run of the handler under a claim. It ends the claim before the client has the whole answer.</summary>
internal sealed class Attempt(HttpContext context, IdempotencyOptions options, Reporter reporter, TimeProvider time)
    : HandlerRun(context, options, time)
{
    private ITimer? _flushTimer;
    private volatile bool _lost;
    private bool _gaveUp;

    protected override bool ShouldStream => WantsToStream || IsTooLarge || HeaderRules.IsEventStream(Headers.ContentType);

    /// <summary>Cancels the handler, because its key was taken over or settled.</summary>
    public void Lose()
    {
        _lost = true;
        Cancel();
    }

    public override void Dispose()
    {
        _flushTimer?.Dispose();
        base.Dispose();
    }

    public async Task RunAsync(RequestDelegate handler, HeldClaim claim)
    {
        bool send;
        try
        {
            await RunHandlerAsync(handler);
            send = await ConcludeAsync(claim);
        }
        catch (Exception e) when (ErrorPageMayAnswer(e) && Context.Features.Get<ErrorPageHold>() is { } hold)
        {
            hold.Begin(page => ConcludeFailureAsync(claim, page));
            throw;
        }
        catch (Exception e)
        {
            Unknown |= !NotRun;
            await EndWithoutAnswerAsync(claim);
            if (!_lost || e is not OperationCanceledException)
            {
                throw;
            }
            await WithholdAsync(IdempotencyMiddleware.OutcomeUnknown);
            return;
        }

        await (send ? FinishAsync() : WithholdAsync(Unknown ? IdempotencyMiddleware.OutcomeUnknown : NotSaved));
    }

    protected override ValueTask OnStartedAsync()
    {
        // A handler that is cancelled and returns in silence has not answered 200.
        _gaveUp = HasReturned && IsCancelled && StatusCode == StatusCodes.Status200OK;
        return default;
    }

    // The framework flushes after every write, so only a handler that goes on running after a flush means to stream.
    protected override void OnHeld() => _flushTimer ??= Time.CreateTimer(_ => StreamNow(), null, Options.FlushGrace, Timeout.InfiniteTimeSpan);

    /// <returns>Whether the client may have the handler's answer.</returns>
    private async Task<bool> ConcludeAsync(HeldClaim claim)
    {
        var response = Context.Response;

        // The framework's JSON writer stops in silence when it is cancelled, so a body of no declared length may be cut short.
        _gaveUp |= IsCancelled && response is { ContentLength: null, ContentType: not null };
        Unknown |= !NotRun && (_gaveUp || IsBroken || (TimedOut && Options.ShouldStore(response)));
        Unknown |= !NotRun && Options.OnUnknown == OnUnknown.Retry && StatusCode >= 500 && IdempotencyOptions.StoreFinal(response);
        if (Unknown || NotRun || !Options.ShouldStore(response))
        {
            await EndWithoutAnswerAsync(claim);
            return !(_gaveUp && Unknown);
        }
        if (Kept <= InFlight.Small)
        {
            return await SaveAsync(claim, ToResponse());
        }

        // Only an answer that has its turn is in memory, with its copies.
        using var turn = new Pool.Hold(InFlight.Work, InFlight.ClientOf(Context));
        using var patience = new CancellationTokenSource(Options.SaveWait, Time);
        await turn.InsistAsync(Kept, patience.Token);
        return await SaveAsync(claim, ToResponse());
    }

    // An exception that the application calls final, or else turns into a 4xx, is its way to answer. Any other leaves the outcome unknown.
    private async Task ConcludeFailureAsync(HeldClaim claim, byte[]? page)
    {
        var response = Context.Response;
        var store = page is not null && Options.ShouldStore(response);
        Unknown = page is null || response.HasStarted || (Options.IsFinal is null ? !(store && IsClientError) : store && TimedOut);
        if (Unknown || !store)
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

    private async Task<bool> SaveAsync(HeldClaim claim, StoredResponse answer)
    {
        var result = Encode(answer);
        if (result.Length > Options.MaxResponseSize)
        {
            result = (answer = answer with { TooLarge = true }).Encode();
        }
        return Report(answer.TooLarge ? "too_large" : "stored", await claim.CompleteAsync(result), claim) != Ending.Delayed;
    }

    private async Task EndWithoutAnswerAsync(HeldClaim claim) =>
        Report(Unknown ? "unknown" : "released", await (Unknown ? claim.AbandonAsync() : claim.AbortAsync()), claim);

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
}
