using System.Collections.Concurrent;
using System.Data;
using System.Data.Common;
using System.Diagnostics.CodeAnalysis;

namespace Penstock.Tests;

/// <summary>As much of an ADO.NET provider for PostgreSQL as the tests need, since there is no feed to get Npgsql from.</summary>
/// <remarks>Like Npgsql, it reports the commit of a failed transaction as a success, and runs a command that names no transaction in whichever is open.</remarks>
internal sealed class PgDataSource(Uri url, int size, string schema) : DbDataSource
{
    private readonly SemaphoreSlim _free = new(size);
    private readonly ConcurrentBag<PgSession> _idle = [];
    private volatile bool _disposed;

    public override string ConnectionString => url.ToString();

    public static DbDataSource Create(string address, string database, int size, string schema = "public") =>
        new PgDataSource(new Uri($"postgres://postgres@{address}/{database}"), size, schema);

    public async Task<PgSession> RentAsync(CancellationToken cancel)
    {
        ObjectDisposedException.ThrowIf(_disposed, this);
        await _free.WaitAsync(cancel);
        if (_idle.TryTake(out var session))
        {
            return session;
        }
        session = new PgSession();
        try
        {
            await session.StartAsync(url, schema, cancel);
            return session;
        }
        catch
        {
            Return(session);
            throw;
        }
    }

    public void Return(PgSession session)
    {
        if (session.IsBroken || session.InTransaction || _disposed)
        {
            session.Dispose();
        }
        else
        {
            _idle.Add(session);
        }
        _free.Release();
    }

    protected override DbConnection CreateDbConnection() => new PgConnection(this);

    protected override ValueTask DisposeAsyncCore()
    {
        _disposed = true;
        while (_idle.TryTake(out var session))
        {
            session.Dispose();
        }
        return base.DisposeAsyncCore();
    }
}

internal sealed class PgConnection(PgDataSource source) : DbConnection
{
    private PgSession? _session;

    public PgSession Session => State == ConnectionState.Open ? _session! : throw new InvalidOperationException("The connection is not open.");

    [AllowNull]
    public override string ConnectionString { get; set; } = "";

    public override string Database => "";

    public override string DataSource => "";

    public override string ServerVersion => "";

    public override ConnectionState State => _session is { IsBroken: false } ? ConnectionState.Open : ConnectionState.Closed;

    public override async Task OpenAsync(CancellationToken cancellationToken)
    {
        _session = await source.RentAsync(cancellationToken);
        OnStateChange(new StateChangeEventArgs(ConnectionState.Closed, ConnectionState.Open));
    }

    public override void Open() => throw new NotSupportedException();

    public override void ChangeDatabase(string databaseName) => throw new NotSupportedException();

    public override void Close()
    {
        if (Interlocked.Exchange(ref _session, null) is { } session)
        {
            source.Return(session);
        }
    }

    protected override async ValueTask<DbTransaction> BeginDbTransactionAsync(IsolationLevel isolationLevel, CancellationToken cancellationToken)
    {
        var level = isolationLevel switch
        {
            IsolationLevel.Serializable => "SERIALIZABLE",
            IsolationLevel.RepeatableRead => "REPEATABLE READ",
            _ => "READ COMMITTED",
        };
        await Session.QueryAsync("BEGIN ISOLATION LEVEL " + level, [], cancellationToken);
        return new PgTransaction(this, isolationLevel);
    }

    protected override DbTransaction BeginDbTransaction(IsolationLevel isolationLevel) => throw new NotSupportedException();

    protected override DbCommand CreateDbCommand() => new PgCommand { Connection = this };

    protected override void Dispose(bool disposing)
    {
        Close();
        base.Dispose(disposing);
    }
}

internal sealed class PgTransaction(PgConnection connection, IsolationLevel level) : DbTransaction
{
    public override IsolationLevel IsolationLevel => level;

    protected override DbConnection DbConnection => connection;

    public override Task CommitAsync(CancellationToken cancellationToken = default) => EndAsync("COMMIT", cancellationToken);

    public override Task RollbackAsync(CancellationToken cancellationToken = default) => EndAsync("ROLLBACK", cancellationToken);

    public override void Commit() => throw new NotSupportedException();

    public override void Rollback() => throw new NotSupportedException();

    public override async ValueTask DisposeAsync()
    {
        if (connection is { State: ConnectionState.Open, Session.InTransaction: true })
        {
            await RollbackAsync().ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }
        await base.DisposeAsync();
    }

    private async Task EndAsync(string sql, CancellationToken cancel) =>
        await (connection.Session.InTransaction ? connection.Session : throw new InvalidOperationException("The transaction has ended.")).QueryAsync(sql, [], cancel);
}
