using System.Collections.Concurrent;
using System.Data.Common;
using Microsoft.AspNetCore.Http;

namespace Penstock;

// With a table, the database decides who runs and keeps the answer, and the store only gets a copy.
internal sealed partial class IdempotencyMiddleware : IDisposable
{
    private readonly ConcurrentDictionary<IdempotencyDatabase, Lazy<TableKeeper>> _keepers = new();

    public void Dispose()
    {
        foreach (var keeper in _keepers.Values)
        {
            keeper.Value.Dispose();
        }
    }

    private TableKeeper KeeperOf(IdempotencyOptions options) =>
        _keepers.GetOrAdd(options.Database!, table => new(() => new TableKeeper(table, options, client, reporter).Start())).Value;

    private async Task TransactAsync(HttpContext context, RequestDelegate next, IdempotencyOptions options, KeyedRequest? request)
    {
        var keeper = KeeperOf(options);
        var claim = request is null ? null : new TableClaim(keeper, options, request, TermsOf(context, options, request));
        var found = new IdempotencyClaim { State = ClaimState.Acquired };
        TableSession? session = null;
        DbTransaction? transaction = null;
        try
        {
            found = claim is null ? found : await claim.BeginAsync(context.RequestAborted);
            if (found.State == ClaimState.Acquired)
            {
                using var deadline = new CancellationTokenSource(options.Timeout);
                session = claim?.Session ?? await keeper.Table.OpenAsync(deadline.Token);
                await (claim is null ? session.BeginAsync(options.IsolationLevel, deadline.Token) : Task.CompletedTask);
                transaction = await session.LendAsync(deadline.Token);
            }
        }
        catch (Exception e)
        {
            await (claim?.FreeAsync() ?? session?.DisposeAsync().AsTask() ?? Task.CompletedTask);
            var cause = e is OperationCanceledException
                ? new TimeoutException($"The database gave no connection or no answer within {options.Timeout}. Its pool may be used up.", e)
                : e;
            await RefuseAsync(context, "error", e is PenstockException failure ? Problem.From(failure) : DatabaseFailure.Explain(e), cause);
            return;
        }
        if (transaction is null)
        {
            await AnswerAsync(context, found);
            return;
        }

        // In case an exception keeps the attempt from ending its transaction.
        context.Response.RegisterForDisposeAsync((IAsyncDisposable?)claim ?? session!);
        using var attempt = new TableAttempt(context, options, keeper, session!, claim, record => AnswerAsync(context, record))
        {
            Key = request?.Key ?? "",
            Number = found.Attempt,
            Transaction = transaction,
        };
        await attempt.RunAsync(next);
    }

    /// <returns>Whether the request was answered from the table, or null if that could not be asked.</returns>
    private async Task<bool?> AnswerRefusedFromTableAsync(HttpContext context, IdempotencyOptions options, KeyedRequest request, TimeSpan keep)
    {
        TableRow? row;
        try
        {
            row = await KeeperOf(options).KeepRowAsync(request.StoreKey, keep, options.Timeout);
        }
        catch (Exception e)
        {
            reporter.Report(Kind, "error", e);
            return null;
        }
        if (row is null || options.NoFingerprint || await RequestBody.BufferAsync(context, options) is not null
            || row.Answer(request.Terms().Fingerprint, [.. request.Credentials()]) is not { State: ClaimState.Completed } found)
        {
            return false;
        }
        await AnswerAsync(context, found);
        return true;
    }
}
