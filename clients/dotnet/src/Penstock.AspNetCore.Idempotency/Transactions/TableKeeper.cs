using System.Collections.Concurrent;

namespace Penstock;

/// <summary>What a process does for a table beside its requests: it copies answers to the store, and removes expired rows.</summary>
internal sealed class TableKeeper(IdempotencyDatabase table, IdempotencyOptions options, PenstockClient client, Reporter reporter) : IDisposable
{
    // The most rows that the statements return, take and remove.
    private const int PublishBatch = 64, MarkBatch = 1000, SweepBatch = 1000;

    private readonly ConcurrentQueue<byte[]> _published = new();
    private readonly ConcurrentDictionary<string, Task> _waiters = new();
    private readonly SemaphoreSlim _refused = new(1);
    private readonly PeriodicTimer _timer = new(TimeSpan.FromSeconds(1), client.Time);
    private volatile bool _storeIsSilent;
    private volatile bool _stopped;

    public IdempotencyDatabase Table => table;

    public PenstockClient Client => client;

    public TableKeeper Start()
    {
        using (ExecutionContext.SuppressFlow()) // of the request that came first
        {
            _ = Task.Run(KeepAsync);
        }
        return this;
    }

    public void Dispose()
    {
        _stopped = true;
        _timer.Dispose();
    }

    public void Report(string outcome, Exception? failure = null) => reporter.Report(IdempotencyMiddleware.Kind, outcome, failure);

    /// <summary>Asks the store, and answers null if it is down, full or slow, since the table can do without it.</summary>
    public async Task<T?> AskStoreAsync<T>(Func<Task<T>> ask)
        where T : struct
    {
        try
        {
            return _storeIsSilent ? null : await ask();
        }
        catch (PenstockException e) when (e.IsTransient)
        {
            _storeIsSilent |= e.InnerException is TimeoutException;
            Report("store_skipped", e);
            return null;
        }
    }

    /// <summary>Renews or ends a claim in the store, with one try.</summary>
    public async Task<bool> TellStoreAsync(Func<CancellationToken, Task<bool>> tell)
    {
        try
        {
            return await AskStoreAsync(() => client.WithinAsync(options.StoreTimeout, tell)) ?? false;
        }
        catch (Exception e) when (e is PenstockException or ObjectDisposedException)
        {
            Report("store_skipped", e);
            return false;
        }
    }

    /// <summary>Gives the store an answer or an unknown outcome, off the response's path. A stopping host waits for that.</summary>
    public void Publish(TableRow row, long? token = null) => _ = client.Backlog.TrackAsync(() => PublishAsync(row, token));

    /// <summary>Lets one of a key's waiters poll at a time.</summary>
    /// <returns>Null if <paramref name="until"/> came first.</returns>
    public async Task<T?> InTurnAsync<T>(string key, Func<Task<T>> poll, CancellationToken until)
        where T : struct
    {
        var mine = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        while (_waiters.GetOrAdd(key, mine.Task) is var turn && turn != mine.Task)
        {
            await turn.WaitAsync(until).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            if (until.IsCancellationRequested)
            {
                return null;
            }
        }
        try
        {
            return await poll();
        }
        finally
        {
            _waiters.TryRemove(key, out _);
            mine.SetResult();
        }
    }

    /// <summary>Finds the row of a request that a limit has refused, and makes it last. Such requests share one connection.</summary>
    public async Task<TableRow?> KeepRowAsync(string key, TimeSpan keep, TimeSpan timeout)
    {
        using var deadline = new CancellationTokenSource(timeout);
        await _refused.WaitAsync(deadline.Token);
        try
        {
            var id = table.IdOf(key);
            await using var session = await table.OpenAsync(deadline.Token);
            await session.RunAsync(Statements.Keep, [id, keep], deadline.Token);
            return await session.LookUpAsync(id, deadline.Token) is { Left.Ticks: > 0 } row ? row : null;
        }
        finally
        {
            _refused.Release();
        }
    }

    private async Task<bool> PublishAsync(TableRow row, long? token)
    {
        var terms = new IdempotencyRequest
        {
            Fingerprint = row.Fingerprint,
            Credential = row.Credential.Length > 0 ? row.Credential : null,
            Method = row.Method,
            Path = row.Path,
            Database = table.Service,
            Retention = TimeSpan.FromTicks(Math.Clamp(row.Left.Ticks, TimeSpan.TicksPerMillisecond, IdempotencyOptions.MaxRetention.Ticks)),
        };
        var published = row.Key.Length == 0 || await TellStoreAsync(async cancel =>
        {
            var claim = token is { } own ? new(ClaimState.Acquired, own, 1, default) : await client.BeginAsync(row.Key, terms, cancel);
            return claim.State != ClaimState.Acquired
                || await (row.Response is null ? client.AbandonAsync(row.Key, claim.Token, cancel) : client.CompleteAsync(row.Key, claim.Token, row.Response, cancel));
        });

        // An ID that is dropped while the database is down is only published again.
        if (published && row.Key.Length > 0 && _published.Count < 100 * MarkBatch)
        {
            _published.Enqueue(table.IdOf(row.Key));
        }
        return published;
    }

    private async Task KeepAsync()
    {
        while (await _timer.WaitForNextTickAsync())
        {
            await RepeatAsync(ProbeStoreAsync);
            await RepeatAsync(MarkAsync);
            await RepeatAsync(CatchUpAsync);
            await RepeatAsync(async () => await table.QueryAsync(Statements.Sweep, [], options.Timeout) is [[(long)SweepBatch]]);
        }
    }

    private async Task RepeatAsync(Func<Task<bool>> batchWasFull)
    {
        try
        {
            while (!_stopped && await batchWasFull())
            {
            }
        }
        catch (Exception e) when (!_stopped)
        {
            Report("error", e);
        }
    }

    private async Task<bool> ProbeStoreAsync()
    {
        try
        {
            if (_storeIsSilent)
            {
                await client.WithinAsync(options.StoreTimeout, cancel => client.BeginAsync("penstock:idem:::probe", new() { Peek = true }, cancel));
                _storeIsSilent = false;
            }
        }
        catch (PenstockException e)
        {
            _storeIsSilent = e.IsOutage;
        }
        return false;
    }

    private async Task<bool> MarkAsync()
    {
        var ids = new List<string>();
        while (ids.Count < MarkBatch && _published.TryDequeue(out var id))
        {
            ids.Add(@"\x" + Convert.ToHexStringLower(id));
        }
        if (ids.Count > 0)
        {
            await table.QueryAsync(Statements.Mark, [string.Join(',', ids)], options.Timeout);
        }
        return ids.Count == MarkBatch;
    }

    private async Task<bool> CatchUpAsync()
    {
        var rows = _storeIsSilent ? [] : await table.QueryAsync(Statements.Unpublished, [table.Service], options.Timeout);
        var published = await Task.WhenAll(rows.Select(row => PublishAsync(TableRow.Read(row), null)));
        await RepeatAsync(MarkAsync);
        return published.Count(done => done) == PublishBatch;
    }
}
