using System.Data.Common;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>One run of the handler in a transaction. The client gets nothing until that has committed or rolled back.</summary>
/// <param name="context">The request.</param>
/// <param name="options">Those of its endpoint.</param>
/// <param name="keeper">That of the table.</param>
/// <param name="session">Has begun the transaction.</param>
/// <param name="claim">Null for a request without a key.</param>
/// <param name="answer">Answers from a record.</param>
internal sealed class TableAttempt(
    HttpContext context, IdempotencyOptions options, TableKeeper keeper, TableSession session, TableClaim? claim, Func<IdempotencyClaim, Task> answer)
    : HandlerRun(context, options, keeper.Client.Time)
{
    private static readonly Problem NotCommitted = Problem.Internal.Saying("The answer could not be saved. Nothing was committed.");
    private static readonly Problem Ended = Problem.Internal.Saying("The handler ended its transaction, and may have taken effect.");
    private static readonly Problem Unsure = Problem.NotSaved.Saying("The database did not confirm the commit. The request had no key, so a retry may repeat it.");

    private enum Standing
    {
        Running,
        Ended,
        Lost,
    }

    public required DbTransaction Transaction { get; init; }

    public bool KeepsWrites { get; set; }

    protected override bool ShouldStream => false;

    /// <summary>Runs the handler, and disposes of the session, if need be after an error page.</summary>
    public async Task RunAsync(RequestDelegate handler)
    {
        if (await TransactAsync(handler))
        {
            await FinishAsync();
        }
    }

    /// <returns>Whether the client is to get the handler's answer.</returns>
    private async Task<bool> TransactAsync(RequestDelegate handler)
    {
        await using var deferred = AfterTransaction.Begin();
        Context.Features.Set(this);
        try
        {
            await RunHandlerAsync(handler, hasKey: claim is not null);
        }
        catch (Exception e)
        {
            Context.Features.Set<TableAttempt>(null);
            if (await HandleAsync(e))
            {
                return false;
            }
            throw;
        }
        Context.Features.Set<TableAttempt>(null);
        return await ConcludeAsync();
    }

    // Nothing will be committed, and an endless stream would hold the transaction for ever.
    protected override ValueTask OnTooLargeAsync()
    {
        Cancel();
        return default;
    }

    /// <returns>Whether the client may have the handler's answer. Otherwise it has been given another.</returns>
    private async Task<bool> ConcludeAsync()
    {
        var success = Context.Response.MeantStatus() < StatusCodes.Status400BadRequest;
        if (IsTooLarge || IsBroken || (IsCancelled && (success || IsClientError)))
        {
            return await FailAsync(IsTooLarge || IsBroken ? NotCommitted : DatabaseFailure.Unavailable, IsTooLarge ? TooLarge() : null);
        }
        if (Unknown && success)
        {
            return await FailAsync(IdempotencyMiddleware.OutcomeUnknown, null);
        }
        if (Unknown || NotRun || !(success || await PrepareClientErrorAsync(KeepsWrites, null)))
        {
            return await RollBackAsync() || await RefuseAsync(Ended);
        }
        return await CommitAsync(ToResponse());
    }

    /// <returns>Whether the client has been answered. Otherwise the exception goes on.</returns>
    private async Task<bool> HandleAsync(Exception e)
    {
        if (DatabaseFailure.IsConflict(e) || (IsTooLarge && e is OperationCanceledException))
        {
            await FailAsync(IsTooLarge ? NotCommitted : DatabaseFailure.Unavailable, IsTooLarge ? TooLarge() : e);
            return true;
        }
        if (claim is not null && ErrorPageMayAnswer(e) && Context.Features.Get<ErrorPageHold>() is { } hold)
        {
            hold.Begin(page => ConcludeErrorPageAsync(page, e));
        }
        else
        {
            await RollBackAsync();
        }
        return false;
    }

    // An exception that the application turns into a 4xx is its way to answer. It never keeps the writes, which may be half done.
    private async Task ConcludeErrorPageAsync(byte[]? page, Exception cause)
    {
        var send = page is not null && !Context.Response.HasStarted && await PrepareClientErrorAsync(keepWrites: false, cause)
            ? await CommitAsync(ToErrorResponse(page))
            : await RollBackAsync() || page is null || await RefuseAsync(Ended);
        if (send && page is { Length: > 0 })
        {
            await Context.Response.Body.WriteAsync(page);
        }
    }

    /// <returns>Whether the answer is a 4xx to commit. One that follows a failed statement may only reflect a passing fault.</returns>
    private async Task<bool> PrepareClientErrorAsync(bool keepWrites, Exception? cause)
    {
        if (!IsClientError || !(keepWrites || (claim is not null && Options.ShouldStore(Context.Response))))
        {
            return false;
        }
        var sound = DatabaseFailure.StateOf(cause) is null ? await FailureOfAsync(Statements.Probe) is null : DatabaseFailure.IsRefusal(cause);
        return sound && (keepWrites || await UndoWritesAsync() == Standing.Running);
    }

    private async Task<bool> CommitAsync(StoredResponse response)
    {
        var result = Encode(response);
        if (response.TooLarge || result.Length > Options.MaxResponseSize)
        {
            return await FailAsync(NotCommitted, TooLarge());
        }

        using var deadline = new CancellationTokenSource(Options.SaveWait);
        TableRow? row = null;
        try
        {
            // Either statement fails in a transaction that has failed or ended, where a COMMIT would seem to succeed.
            if (claim is null)
            {
                await session.RunAsync(Statements.Release, [], deadline.Token);
            }
            else
            {
                row = await claim.SaveAsync(result.ToArray(), deadline.Token);
            }
        }
        catch (Exception e)
        {
            return await FailAsync(DatabaseFailure.Explain(e), e);
        }

        try
        {
            await session.CommitAsync(deadline.Token);
        }
        catch (Exception e)
        {
            return await RecoverAsync(e, result);
        }
        await CloseAsync();
        claim?.Publish(row!);
        Report("stored");
        return true;
    }

    private async Task<bool> RecoverAsync(Exception failure, ReadOnlyMemory<byte> result)
    {
        // An error that the session outlives is the database's refusal. Any other may have come after the commit.
        if (DatabaseFailure.StateOf(failure) is not null && session.IsOpen)
        {
            Report("released", failure);
            await FreeAsync();
            return await RefuseAsync(DatabaseFailure.Explain(failure));
        }
        if (claim is null)
        {
            keeper.Report("delayed", failure);
            await CloseAsync();
            return await RefuseAsync(Unsure);
        }
        var found = await claim.RecoverAsync();
        if (found.State is ClaimState.Unclaimed or ClaimState.Pending)
        {
            Report(found.State == ClaimState.Pending ? "delayed" : "released", failure);
            return await RefuseAsync(found.State == ClaimState.Pending ? NotSaved : DatabaseFailure.Unavailable);
        }
        if (found.Result.Span.SequenceEqual(result.Span))
        {
            Report("stored", failure);
            return true;
        }

        // This attempt did not commit, and a retry has.
        Discard();
        await answer(found);
        return false;
    }

    private async Task<bool> FailAsync(Problem problem, Exception? failure) => await RefuseAsync(await RollBackAsync(failure) ? problem : Ended);

    private async Task<bool> RefuseAsync(Problem problem)
    {
        await WithholdAsync(problem);
        return false;
    }

    /// <returns>False if the handler had ended the transaction. What it wrote before or after that may be committed.</returns>
    private async Task<bool> RollBackAsync(Exception? failure = null)
    {
        var standing = await UndoWritesAsync();
        if (standing == Standing.Ended)
        {
            keeper.Report("unknown", new InvalidOperationException(
                "The handler committed, rolled back or disposed of the request's transaction. Only the middleware may end it.", failure));
            await (claim?.HoldAsync(undone: false) ?? CloseAsync());
            return false;
        }

        Report(Unknown ? "unknown" : "released", standing == Standing.Running ? failure : new InvalidOperationException(
            "The request's connection broke, or the handler closed it or left a reader open. The transaction is rolled back.", failure));
        if (!Unknown || claim is null)
        {
            await FreeAsync();
        }
        else if (Options.OnUnknown == OnUnknown.Retry)
        {
            await claim.AbandonAsync();
            await CloseAsync();
        }
        else
        {
            await claim.HoldAsync(undone: standing == Standing.Running);
        }
        return true;
    }

    private async Task<Standing> UndoWritesAsync() => await FailureOfAsync(Statements.UndoWrites) switch
    {
        null => Standing.Running,
        var e when DatabaseFailure.StateOf(e) is "25P01" or "3B001" => Standing.Ended, // no transaction, or another one
        _ => Standing.Lost,
    };

    private async Task<Exception?> FailureOfAsync(string statement)
    {
        using var deadline = new CancellationTokenSource(Options.Timeout);
        try
        {
            await session.RunAsync(statement, [], deadline.Token);
            return null;
        }
        catch (Exception e)
        {
            return e;
        }
    }

    private void Report(string outcome, Exception? failure = null) => keeper.Report(claim is null ? "skipped" : outcome, failure);

    private Task FreeAsync() => claim?.FreeAsync() ?? CloseAsync();

    private Task CloseAsync() => ((IAsyncDisposable?)claim ?? session).DisposeAsync().AsTask();

    private InvalidOperationException TooLarge() => new($"The answer is larger than MaxResponseSize, which is {Options.MaxResponseSize} bytes.");
}
