using System.Collections;
using System.Data;
using System.Data.Common;
using System.Diagnostics.CodeAnalysis;

namespace Penstock.Tests;

/// <summary>One statement with positional parameters. It runs only asynchronously, and counts no rows.</summary>
internal sealed class PgCommand : DbCommand
{
    [AllowNull]
    public override string CommandText { get; set; } = "";

    public override int CommandTimeout { get; set; }

    public override CommandType CommandType { get; set; }

    public override bool DesignTimeVisible { get; set; }

    public override UpdateRowSource UpdatedRowSource { get; set; }

    protected override DbConnection? DbConnection { get; set; }

    protected override DbTransaction? DbTransaction
    {
        get;
        set => field = value?.Connection is PgConnection { Session.InTransaction: false } ? throw new InvalidOperationException("The transaction has ended.") : value;
    }

    protected override DbParameterCollection DbParameterCollection { get; } = new PgParameters();

    public override async Task<int> ExecuteNonQueryAsync(CancellationToken cancellationToken)
    {
        await QueryAsync(cancellationToken);
        return -1;
    }

    public override async Task<object?> ExecuteScalarAsync(CancellationToken cancellationToken) =>
        (await QueryAsync(cancellationToken)).Select().FirstOrDefault()?[0];

    public override int ExecuteNonQuery() => throw new NotSupportedException();

    public override object ExecuteScalar() => throw new NotSupportedException();

    public override void Prepare() => throw new NotSupportedException();

    public override void Cancel() => throw new NotSupportedException();

    protected override async Task<DbDataReader> ExecuteDbDataReaderAsync(CommandBehavior behavior, CancellationToken cancellationToken) =>
        (await QueryAsync(cancellationToken)).CreateDataReader();

    protected override DbDataReader ExecuteDbDataReader(CommandBehavior behavior) => throw new NotSupportedException();

    protected override DbParameter CreateDbParameter() => new PgParameter();

    private Task<DataTable> QueryAsync(CancellationToken cancel) =>
        ((PgConnection)Connection!).Session.QueryAsync(CommandText, [.. Parameters.Cast<DbParameter>().Select(parameter => parameter.Value)], cancel);

    private sealed class PgParameter : DbParameter
    {
        public override object? Value { get; set; }
        public override DbType DbType { get; set; }
        public override ParameterDirection Direction { get; set; }
        public override bool IsNullable { get; set; }
        public override int Size { get; set; }
        public override bool SourceColumnNullMapping { get; set; }
        [AllowNull] public override string ParameterName { get; set; } = "";
        [AllowNull] public override string SourceColumn { get; set; } = "";
        public override void ResetDbType() => throw new NotSupportedException();
    }

    private sealed class PgParameters : DbParameterCollection
    {
        private readonly ArrayList _all = [];

        public override int Count => _all.Count;
        public override object SyncRoot => _all;
        public override int Add(object value) => _all.Add(value);
        public override IEnumerator GetEnumerator() => _all.GetEnumerator();
        public override void CopyTo(Array array, int index) => _all.CopyTo(array, index);
        public override void AddRange(Array values) => throw new NotSupportedException();
        public override void Clear() => throw new NotSupportedException();
        public override bool Contains(object value) => throw new NotSupportedException();
        public override bool Contains(string value) => throw new NotSupportedException();
        public override int IndexOf(object value) => throw new NotSupportedException();
        public override int IndexOf(string parameterName) => throw new NotSupportedException();
        public override void Insert(int index, object value) => throw new NotSupportedException();
        public override void Remove(object value) => throw new NotSupportedException();
        public override void RemoveAt(int index) => throw new NotSupportedException();
        public override void RemoveAt(string parameterName) => throw new NotSupportedException();
        protected override DbParameter GetParameter(int index) => (DbParameter)_all[index]!;
        protected override DbParameter GetParameter(string parameterName) => throw new NotSupportedException();
        protected override void SetParameter(int index, DbParameter value) => throw new NotSupportedException();
        protected override void SetParameter(string parameterName, DbParameter value) => throw new NotSupportedException();
    }
}
