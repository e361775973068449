using System.Buffers.Binary;
using System.Data;
using System.Data.Common;
using System.Security.Cryptography;
using System.Text;

namespace Penstock;

/// <summary>A PostgreSQL database in which answers commit together with their handlers' writes. Make one for the application.</summary>
public sealed class IdempotencyDatabase
{
    private const string Name = "penstock_idempotency";

    private readonly DbDataSource _source;
    private readonly string _wanted;
    private Location? _found;

    /// <summary>Names the database, without connecting.</summary>
    /// <param name="source">The handlers' database. It stays the caller's to dispose.</param>
    /// <param name="service">Keeps apart services that share the table, in 1 to 128 bytes. All instances of one service give the same.</param>
    /// <param name="schema">The table's schema. Null means the search path.</param>
    public IdempotencyDatabase(DbDataSource source, string service, string? schema = null)
    {
        ArgumentNullException.ThrowIfNull(source);
        ArgumentException.ThrowIfNullOrEmpty(service);
        if (Encoding.UTF8.GetByteCount(service) > 128 || service.Contains('\0'))
        {
            throw new ArgumentException("The name may have at most 128 bytes, and no zero among them.", nameof(service));
        }
        (_source, Service) = (source, service);
        _wanted = string.IsNullOrEmpty(schema) ? Name : $"\"{schema.Replace("\"", "\"\"", StringComparison.Ordinal)}\".{Name}";
    }

    internal string Service { get; }

    /// <summary>Makes the table and its index unless they exist. Many instances may call it at once.</summary>
    public async Task CreateTableAsync(CancellationToken cancellationToken = default)
    {
        await using var session = new TableSession(await _source.OpenConnectionAsync(cancellationToken), new Location(_wanted, 0));
        if (await session.QueryAsync(Statements.Find, [_wanted], cancellationToken) is [_])
        {
            return; // CREATE INDEX would wait for every open transaction, even with nothing to do
        }
        await session.BeginAsync(IsolationLevel.ReadCommitted, cancellationToken);
        foreach (var statement in new[] { Statements.LockSchema, Statements.Create, Statements.Index })
        {
            await session.RunAsync(statement, [], cancellationToken);
        }
        await session.CommitAsync(cancellationToken);
    }

    internal byte[] IdOf(string storeKey) => SHA256.HashData(Encoding.UTF8.GetBytes($"{Service}\0{storeKey}"));

    /// <summary>Takes a connection from the pool. The first finds the table, so that a handler may change the search path.</summary>
    internal async Task<TableSession> OpenAsync(CancellationToken cancellationToken)
    {
        var connection = await _source.OpenConnectionAsync(cancellationToken);
        try
        {
            _found ??= await new TableSession(connection, new Location(_wanted, 0)).QueryAsync(Statements.Find, [_wanted], cancellationToken) is [var row]
                ? new Location((string)row[0], (long)row[1])
                : throw new MissingTableException($"The table {_wanted} does not exist. Call CreateTableAsync, or run the SQL that \"penstock sql\" prints.");
            return new TableSession(connection, _found);
        }
        catch
        {
            await connection.DisposeAsync();
            throw;
        }
    }

    /// <summary>Runs one statement on a connection of its own.</summary>
    internal async Task<List<object[]>> QueryAsync(string statement, object[] values, TimeSpan timeout)
    {
        using var deadline = new CancellationTokenSource(timeout);
        await using var session = await OpenAsync(deadline.Token);
        return await session.QueryAsync(statement, values, deadline.Token);
    }

    internal sealed record Location(string Name, long Oid)
    {
        public long LockKeyOf(byte[] id) => BinaryPrimitives.ReadInt64BigEndian(id) ^ Oid;
    }

    private sealed class MissingTableException(string message) : DbException(message)
    {
        public override string SqlState => "42P01";
    }
}
