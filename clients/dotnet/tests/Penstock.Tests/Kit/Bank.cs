using System.Data.Common;

namespace Penstock.Tests;

/// <summary>A PostgreSQL schema of a test's own, with a table of payments, and applications on it.</summary>
internal sealed class Bank : IAsyncDisposable
{
    private readonly string _name = "bank_" + Unique();
    private readonly List<DbDataSource> _pools = [];
    private readonly DbDataSource _own;
    private readonly Relay _down = new();

    private Bank()
    {
        _own = Pool();
        _down.Cut();
    }

    public static string Postgres => Setting("POSTGRES");

    /// <summary>The address of a Penstock that is down.</summary>
    public string NoStore => _down.Address;

    public static async Task<Bank> OpenAsync()
    {
        var bank = new Bank();
        await bank.QueryAsync("CREATE SCHEMA " + bank._name);
        await bank.QueryAsync("CREATE TABLE payments (id bigserial PRIMARY KEY, amount bigint CHECK (amount > 0))");
        await Times(3, async _ =>
        {
            await new IdempotencyDatabase(bank._own, "payments").CreateTableAsync();
            return true;
        });
        return bank;
    }

    /// <summary>Runs a statement in a request's transaction.</summary>
    public static async Task<string> RunAsync(HttpContext context, string sql)
    {
        await using var command = context.GetTransaction().Connection!.CreateCommand();
        (command.CommandText, command.Transaction) = (sql, context.GetTransaction());
        return $"{await command.ExecuteScalarAsync()}";
    }

    /// <returns>The ID of the payment.</returns>
    public static Task<string> PayAsync(HttpContext context) => RunAsync(context, "INSERT INTO payments (amount) VALUES (5) RETURNING id");

    public DbDataSource Pool(int size = 4, string? address = null)
    {
        _pools.Add(PgDataSource.Create(address ?? Postgres, "postgres", size, _name));
        return _pools[^1];
    }

    public Task<string> QueryAsync(string sql) => RunAsync(_own, sql);

    public async Task HasPaymentsAsync(int count) => Equal($"{count}", await QueryAsync("SELECT count(*) FROM payments"));

    /// <summary>Starts an application whose every POST goes to a handler. All of them have the same tenant, which is the bank's name.</summary>
    public Task<Site> StartAsync(
        Func<HttpContext, Task<object>> handler,
        Action<IdempotencyOptions>? configure = null,
        string? store = null,
        Action<WebApplication>? before = null,
        TimeProvider? time = null,
        Action<PenstockBuilder>? services = null) => Site.StartAsync(
        app =>
        {
            app.MapPost("/{*path}", handler).RequireIdempotency();
            app.MapPost("/limited", handler).RequireIdempotency()
                .RequireLimit("quota", options => (options.Limits, options.OnOutage) = ([Limit.TokenBucket("month", 1, TimeSpan.FromDays(30))], OutageMode.Local));
        },
        penstock =>
        {
            penstock.Services.AddSingleton(time ?? TimeProvider.System);
            penstock.Identify(context => (_name, context.Request.Headers["X-Caller"]))
                .AddIdempotency(options => (options.Database, options.StoreGrace, options.SaveWait) = (new IdempotencyDatabase(Pool(), "payments"), Patience, Patience))
                .AddIdempotency(configure);
            services?.Invoke(penstock);
        },
        store,
        app =>
        {
            before?.Invoke(app);
            app.UsePenstock();
        });

    /// <summary>Gets the state of a key in the store.</summary>
    public async Task<ClaimState> StateOfAsync(string key)
    {
        using var client = Connect();
        return (await client.InspectAsync(StoreKey(key))).State;
    }

    public string StoreKey(string key) => $"penstock:idem:{_name}::{key}";

    public async ValueTask DisposeAsync()
    {
        _down.Dispose();
        foreach (var pool in _pools)
        {
            await pool.DisposeAsync();
        }
    }

    private static async Task<string> RunAsync(DbDataSource source, string sql)
    {
        await using var connection = await source.OpenConnectionAsync();
        await using var command = connection.CreateCommand();
        command.CommandText = sql;
        return $"{await command.ExecuteScalarAsync()}";
    }
}
