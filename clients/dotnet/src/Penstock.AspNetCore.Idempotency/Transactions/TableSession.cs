using System.Data;
using System.Data.Common;

namespace Penstock;

/// <summary>A connection to the table's database, and its transaction if it has begun one. Disposing it rolls back.</summary>
internal sealed class TableSession(DbConnection connection, IdempotencyDatabase.Location table) : IAsyncDisposable
{
    private DbTransaction? _transaction;
    private long _transactionId;

    public bool IsOpen => connection.State == ConnectionState.Open;

    public async Task BeginAsync(IsolationLevel isolation, CancellationToken cancel) =>
        _transaction = await connection.BeginTransactionAsync(isolation, cancel);

    /// <summary>Gets the transaction for a handler. The savepoint lets its writes be undone, and shows whether it has ended the transaction.</summary>
    /// <remarks>The provider's own object is handed out, because EF Core and Npgsql's commands accept no wrapper.</remarks>
    public async Task<DbTransaction> LendAsync(CancellationToken cancel)
    {
        await RunAsync(Statements.Savepoint, [], cancel);

        // Dapper and EF Core reopen a connection that has broken, and would go on writing outside the transaction.
        // Closing it again makes their command fail. To throw as well would make Npgsql return it to its pool twice.
        connection.StateChange += (_, change) =>
        {
            if (change.CurrentState == ConnectionState.Open)
            {
                connection.Close();
            }
        };
        return _transaction!;
    }

    /// <summary>Begins a transaction that owns a key, or else leaves none open.</summary>
    public async Task<bool> TryClaimAsync(byte[] id, TimeSpan retention, IsolationLevel isolation, CancellationToken cancel)
    {
        await BeginAsync(isolation, cancel);
        try
        {
            if (await QueryAsync(Statements.Claim, [id, table.LockKeyOf(id), retention], cancel) is [[long transactionId]])
            {
                _transactionId = transactionId;
                return true;
            }
        }
        catch (DbException e) when (DatabaseFailure.IsConflict(e))
        {
            // The row was committed after this snapshot was taken.
        }
        await RollbackAsync();
        return false;
    }

    /// <summary>Writes a row. If this session has claimed the key, it fails unless that transaction is still running.</summary>
    public Task SaveAsync(byte[] id, string service, TableRow row, CancellationToken cancel) =>
        RunAsync(Statements.Save, [id, _transactionId, row.Left, service, row.Key, row.Fingerprint, row.Credential, row.Method, row.Path, row.Response ?? []], cancel);

    public async Task<TableRow?> LookUpAsync(byte[] id, CancellationToken cancel) =>
        await QueryAsync(Statements.Lookup, [id], cancel) is [var row] ? TableRow.Read(row) : null;

    /// <summary>Ends the session of a key's owner, if that has been silent for <paramref name="silence"/>.</summary>
    public async Task<bool> EvictAsync(byte[] id, TimeSpan silence, CancellationToken cancel) =>
        await QueryAsync(Statements.Evict, [table.LockKeyOf(id), silence, HeartbeatId(id)], cancel) is [[true], ..];

    public static byte[] HeartbeatId(byte[] id) => [.. id, 0];

    public Task CommitAsync(CancellationToken cancel) => _transaction!.CommitAsync(cancel);

    public Task RunAsync(string statement, object[] values, CancellationToken cancel) => QueryAsync(statement, values, cancel);

    public async Task<List<object[]>> QueryAsync(string statement, object[] values, CancellationToken cancel)
    {
        // Its Transaction is left unset. PostgreSQL needs none, and Npgsql refuses one that has ended, which is for the database to tell.
        await using var command = connection.CreateCommand();
        command.CommandText = statement.Replace("{table}", table.Name, StringComparison.Ordinal);
        foreach (var value in values)
        {
            var parameter = command.CreateParameter();
            parameter.Value = value is TimeSpan duration ? (long)duration.TotalMilliseconds : value;
            command.Parameters.Add(parameter);
        }

        var rows = new List<object[]>();
        await using var reader = await command.ExecuteReaderAsync(cancel);
        while (await reader.ReadAsync(cancel))
        {
            rows.Add(new object[reader.FieldCount]);
            reader.GetValues(rows[^1]);
        }
        return rows;
    }

    public async ValueTask DisposeAsync()
    {
        await RollbackAsync().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing); // closing the connection rolls back too
        await connection.DisposeAsync();
    }

    // Once its connection is closed, Npgsql may have given the same transaction object to another request.
    private async Task RollbackAsync()
    {
        if (Interlocked.Exchange(ref _transaction, null) is { } transaction && IsOpen)
        {
            await transaction.DisposeAsync();
        }
    }
}
