using System.Data.Common;

namespace Penstock;

/// <summary>A request's way to own its key in the table, or else to the answer that is there.</summary>
internal sealed class TableClaim(TableKeeper keeper, IdempotencyOptions options, KeyedRequest request, IdempotencyRequest terms) : IAsyncDisposable
{
    private const int MaxPath = 256;

    private static readonly TimeSpan PollGap = TimeSpan.FromMilliseconds(50);
    private static readonly IdempotencyClaim Pending = new() { State = ClaimState.Pending };

    private readonly byte[] _id = keeper.Table.IdOf(request.StoreKey);
    private readonly IdempotencyRequest _terms = terms with { Wait = TimeSpan.Zero, Database = keeper.Table.Service };
    private readonly string[] _credentials = [.. request.Credentials()];
    private readonly PenstockClient _client = keeper.Client;
    private Renewal[] _renewals = [];
    private long? _token;
    private long _claimedAt;

    /// <summary>The transaction that owns the key, once it is acquired.</summary>
    public TableSession? Session { get; private set; }

    /// <summary>Acquires the key, or finds what became of it. While it waits, it holds no connection.</summary>
    public async Task<IdempotencyClaim> BeginAsync(CancellationToken leaving)
    {
        var claim = await TryAsync();
        if (claim.State != ClaimState.Pending || options.Wait == TimeSpan.Zero)
        {
            return claim;
        }
        using var waiting = CancellationTokenSource.CreateLinkedTokenSource(leaving);
        waiting.CancelAfter(options.Wait);
        return await keeper.InTurnAsync(request.StoreKey, async () =>
        {
            while ((claim = await TryAsync()).State == ClaimState.Pending && await PauseAsync(waiting.Token))
            {
            }
            return claim;
        }, waiting.Token) ?? Pending;
    }

    /// <summary>Writes the answer in the transaction.</summary>
    public async Task<TableRow> SaveAsync(byte[] response, CancellationToken cancel)
    {
        var row = RowOf(response);
        await Session!.SaveAsync(_id, keeper.Table.Service, row, cancel);
        return row;
    }

    public void Publish(TableRow row) => keeper.Publish(row, _token);

    /// <summary>Rolls back, and lets the next request run.</summary>
    public async Task FreeAsync()
    {
        await DisposeAsync();
        if (_token is { } token && !await TellStoreAsync(_client.AbortAsync))
        {
            var (client, key) = (_client, request.StoreKey); // this object would keep the request alive
            _ = client.Backlog.RetryAsync(() => client.AbortAsync(key, token), terms.LockOrDefault);
        }
    }

    /// <summary>Makes the outcome unknown in the store, where a person can settle it.</summary>
    public async Task AbandonAsync()
    {
        await Task.WhenAll(_renewals.Select(renewal => renewal.StopAsync())); // a later renewal would make the key pending again
        await TellStoreAsync(_client.AbandonAsync);
    }

    /// <summary>Makes the outcome unknown in the store, and by a row that outlasts the store's failures.</summary>
    /// <param name="undone">Whether the transaction goes on without the handler's writes. Its lock then keeps retries out until the row is there.</param>
    public async Task HoldAsync(bool undone)
    {
        await AbandonAsync();
        var row = RowOf(null);
        var saved = undone && await TryWriteAsync(async cancel =>
        {
            await Session!.SaveAsync(_id, keeper.Table.Service, row, cancel);
            await Session.CommitAsync(cancel);
        });
        await DisposeAsync();
        if (saved || await TryWriteAsync(async cancel =>
        {
            await using var session = await keeper.Table.OpenAsync(cancel);
            await session.SaveAsync(_id, keeper.Table.Service, row, cancel);
        }))
        {
            keeper.Publish(row);
        }
    }

    /// <summary>Finds out what became of a commit whose reply was lost.</summary>
    /// <returns>The committed answer, Unclaimed if there is none, or Pending if the database cannot tell yet.</returns>
    public async Task<IdempotencyClaim> RecoverAsync()
    {
        await DisposeAsync();
        using var deadline = new CancellationTokenSource(options.Timeout);
        do
        {
            try
            {
                await using var session = await keeper.Table.OpenAsync(deadline.Token);
                if (await session.TryClaimAsync(_id, terms.Retention, options.IsolationLevel, deadline.Token))
                {
                    await TellStoreAsync(_client.AbortAsync);
                    return new() { State = ClaimState.Unclaimed };
                }
                if (await session.LookUpAsync(_id, deadline.Token) is { } row)
                {
                    return AnswerFrom(row);
                }
            }
            catch (Exception e)
            {
                keeper.Report("error", e);
            }
        }
        while (await PauseAsync(deadline.Token));
        return Pending;
    }

    public async ValueTask DisposeAsync()
    {
        Array.ForEach(_renewals, renewal => renewal.Dispose());
        if (Session is not null)
        {
            await Session.DisposeAsync();
        }
    }

    private static async Task<bool> PauseAsync(CancellationToken until)
    {
        await Task.Delay(PollGap, until).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        return !until.IsCancellationRequested;
    }

    private TableRow RowOf(byte[]? response)
    {
        // The database counts from the start of the transaction.
        var took = _client.Time.GetElapsedTime(_claimedAt);
        return new(
            request.StoreKey,
            terms.Fingerprint ?? IdempotencyRequest.NoFingerprint,
            _credentials.FirstOrDefault(""),
            terms.Method!,
            string.Concat(terms.Path!.Take(MaxPath)),
            response,
            terms.Retention + (took > terms.LockOrDefault ? took : TimeSpan.Zero));
    }

    private async Task<IdempotencyClaim> TryAsync()
    {
        using var deadline = new CancellationTokenSource(options.Timeout);
        var lifted = false;
        while (true)
        {
            var (owned, row) = await ClaimOrLookUpAsync(deadline.Token);
            if (owned)
            {
                return await ClaimInStoreAsync();
            }
            if (row is { Response: not null })
            {
                return AnswerFrom(row);
            }

            var seen = await keeper.AskStoreAsync(() => request.BeginAsync(_terms with { Peek = true }));
            if (seen is { State: ClaimState.Pending or ClaimState.Conflict or ClaimState.OtherCredentials or ClaimState.Completed })
            {
                return seen.Value;
            }
            if (row is null)
            {
                if (!await EvictAsync() || !await PauseAsync(deadline.Token))
                {
                    return Pending;
                }
                continue;
            }
            if (seen is not { Attempt: > 0 }) // a store that has freed the key has its number, and one that has lost it has none
            {
                return AnswerFrom(row);
            }
            if (lifted)
            {
                return row.Answer(terms.Fingerprint, _credentials);
            }
            await keeper.Table.QueryAsync(Statements.Lift, [_id], options.Timeout);
            lifted = true;
        }
    }

    private async Task<(bool Owned, TableRow? Row)> ClaimOrLookUpAsync(CancellationToken cancel)
    {
        Session = await keeper.Table.OpenAsync(cancel);
        while (!await Session.TryClaimAsync(_id, terms.Retention, options.IsolationLevel, cancel))
        {
            var row = await Session.LookUpAsync(_id, cancel);
            if (row is not { Left.Ticks: <= 0 })
            {
                await Session.DisposeAsync();
                return (false, row);
            }
            await Session.RunAsync(Statements.Expire, [_id], cancel);
        }
        _claimedAt = _client.Time.GetTimestamp();
        return (true, null);
    }

    private async Task<IdempotencyClaim> ClaimInStoreAsync()
    {
        var claim = await keeper.AskStoreAsync(() => request.BeginAsync(_terms));
        if (claim is { State: not ClaimState.Acquired })
        {
            await DisposeAsync(); // the key belongs to an attempt outside the table
            return claim.Value;
        }

        // Either sign of life keeps a retry from ending this session. Losing the claim in the store does not lose the key.
        _token = claim?.Token;
        _renewals =
        [
            Renew(() => TellStoreAsync(_client.RenewAsync)),
            Renew(() => TryWriteAsync(_ => keeper.Table.QueryAsync(Statements.Heartbeat, [TableSession.HeartbeatId(_id), terms.LockOrDefault], options.Timeout))),
        ];
        return claim ?? new() { State = ClaimState.Acquired, Attempt = 1 };
    }

    private Renewal Renew(Func<Task> renew) => new(_client, terms.LockOrDefault, async () =>
    {
        await renew();
        return true;
    });

    private IdempotencyClaim AnswerFrom(TableRow row)
    {
        keeper.Publish(row);
        return row.Answer(terms.Fingerprint, _credentials);
    }

    private async Task<bool> EvictAsync()
    {
        using var deadline = new CancellationTokenSource(options.Timeout);
        await using var session = await keeper.Table.OpenAsync(deadline.Token);
        try
        {
            return await session.EvictAsync(_id, terms.LockOrDefault, deadline.Token);
        }
        catch (DbException e)
        {
            keeper.Report("error", e);
            return false;
        }
    }

    private async Task<bool> TryWriteAsync(Func<CancellationToken, Task> write)
    {
        using var deadline = new CancellationTokenSource(options.Timeout);
        try
        {
            await write(deadline.Token);
            return true;
        }
        catch (Exception e)
        {
            keeper.Report("renew_failed", e);
            return false;
        }
    }

    private async Task<bool> TellStoreAsync(Func<string, long, CancellationToken, Task<bool>> tell) =>
        _token is { } token && await keeper.TellStoreAsync(cancel => tell(request.StoreKey, token, cancel));
}
