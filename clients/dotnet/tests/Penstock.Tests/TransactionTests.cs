using System.Data;
using System.Data.Common;
using static Penstock.Tests.Bank;

namespace Penstock.Tests;

/// <summary>What commits, for each way in which a handler can end.</summary>
internal static class TransactionTests
{
    public static async Task TheGuideExamplePaysOnce()
    {
        await using var bank = await OpenAsync();
        var dataSource = bank.Pool();
        var builder = Site.NewBuilder();
        builder.Services.AddPenstock(options => Patient(options, null))
            .AddIdempotency(options => (options.Timeout, options.SaveWait, options.StoreGrace) = (Patience, Patience, Patience));
        var app = builder.Build();
        app.UsePenstock();

        var database = new IdempotencyDatabase(dataSource, "payments");
        await database.CreateTableAsync();

        app.MapPost("/payments", async (long amount, HttpContext context) =>
        {
            await using var insert = context.GetTransaction().Connection!.CreateCommand();
            insert.CommandText = "INSERT INTO payments (amount) VALUES ($1) RETURNING id";
            insert.Parameters.Add(insert.CreateParameter());
            insert.Parameters[0].Value = amount;
            return Results.Ok(new { id = await insert.ExecuteScalarAsync() });
        }).RequireIdempotency(options => options.Database = database);

        await using var site = new Site(app, Unique());
        await app.StartAsync();
        (await site.PostAsync("/payments?amount=5", site.Tenant)).Is(200, """{"id":1}""");
        True((await site.PostAsync("/payments?amount=5", site.Tenant)).Is(200, """{"id":1}""").IsReplay);
        await bank.HasPaymentsAsync(1);
    }

    public static async Task TheTableAloneScopesAndReplays()
    {
        await using var bank = await OpenAsync();
        await using var site = await bank.StartAsync(async context => await PayAsync(context), store: bank.NoStore);

        (await site.PostAsync("/", "k")).Is(200, "1");
        True((await site.PostAsync("/", "k")).Is(200, "1").IsReplay);
        (await site.PostAsync("/", "k", "[]")).IsProblem(Problem.KeyReused);
        (await site.PostAsync("/", "k", "[]", "Authorization: Bearer other")).IsProblem(Problem.OtherCredentials);
        (await site.PostAsync("/", "k", "{}", "X-Caller: ann", "Authorization: Bearer old")).Is(200, "2");
        (await site.PostAsync("/", "k", "{}", "X-Caller: ann", "Authorization: Bearer new")).Is(200, "2");
        (await site.SendAsync("POST", "/", "{}")).Is(200, "3");

        await bank.QueryAsync("UPDATE penstock_idempotency SET expires_at = now()");
        (await site.PostAsync("/", "k", "[]")).Is(200, "4");
        await bank.HasPaymentsAsync(4);
        await Eventually(async () => await bank.QueryAsync("SELECT count(*) FROM penstock_idempotency") == "1");
    }

    public static async Task LocksAndInvalidationsCoverTheCommit()
    {
        await using var bank = await OpenAsync();
        using var client = Connect();
        var (account, lockedAtCommit, returned) = (Unique(), new List<bool>(), false);
        ValueTask<string> CountAsync(PenstockCache cache) => cache.GetOrCreateAsync(account, async _ => await bank.QueryAsync("SELECT count(*) FROM payments"));
        async Task<bool> IsLockedAsync()
        {
            await using var taken = await client.TryLockAsync("lock:" + account);
            return taken is null;
        }
        await using var site = await bank.StartAsync(_ => throw new InvalidOperationException(), before: app => app
            .MapPost("/locked", async (HttpContext context, PenstockCache cache, bool fail) =>
            {
                await PayAsync(context);
                await cache.RemoveAsync(account);
                await CountAsync(cache); // as a reader would, who cannot see the payment yet

                // An empty answer starts between the handler's return and the commit.
                context.Response.OnStarting(async () => lockedAtCommit.Add(returned && await IsLockedAsync()));
                returned = fail ? throw new InvalidOperationException("on purpose") : true;
            }).RequireIdempotency().RequireLock("lock:" + account));

        (await site.PostAsync("/locked?fail=false", "a")).Is(200);
        Equal((true, false, "1"), (lockedAtCommit[0], await IsLockedAsync(), await CountAsync(site.Services.GetRequiredService<PenstockCache>())));
        (await site.PostAsync("/locked?fail=true", "b")).Is(500);
        True(!await IsLockedAsync());
    }

    public static async Task TheStatusDecidesWhatCommits()
    {
        await using var bank = await OpenAsync();
        await using var site = await bank.StartAsync(async context =>
        {
            await PayAsync(context);
            if (context.Request.Query.ContainsKey("keep"))
            {
                context.KeepWrites();
            }
            return Results.StatusCode(int.Parse(context.Request.Path.Value![1..], provider: null));
        }, before: app => app.UseStatusCodePages("text/plain", "page {0}"));

        var paid = 0;
        foreach (var (status, query, stored, writes) in new[]
        {
            (201, "", true, 1), (303, "", true, 1), (402, "", true, 0), (402, "?keep", true, 1), (429, "", false, 0), (429, "?keep", true, 1),
            (408, "", false, 0), (500, "", false, 0), (504, "?keep", false, 0),
        })
        {
            var (path, page) = ($"/{status}{query}", status < 400 ? "" : $"page {status}");
            (await site.PostAsync(path, path)).Is(status, page);
            Equal(stored, (await site.PostAsync(path, path)).Is(status, page).IsReplay, path);
            (await site.SendAsync("POST", path, "{}")).Is(status, page);
            await bank.HasPaymentsAsync(paid += 2 * writes);
        }
    }

    public static async Task AnExceptionRollsBackAndMayBecomeAStoredRefusal()
    {
        await using var bank = await OpenAsync();
        await using var site = await bank.StartAsync(async context =>
        {
            await PayAsync(context);
            context.KeepWrites();
            return context.Request.Path.Value switch
            {
                "/rule" => throw new ArgumentException("409"),
                "/constraint" => await RunAsync(context, "INSERT INTO payments (amount) VALUES (0)"),
                "/fault" => await RunAsync(context, "SELECT * FROM nowhere"),
                _ => throw new InvalidOperationException(),
            };
        }, before: app => app.UseExceptionHandler(new ExceptionHandlerOptions
        {
            StatusCodeSelector = e => e is InvalidOperationException ? 500 : 409,
            ExceptionHandler = context => context.Response.WriteAsync("no"),
        }));

        foreach (var (path, status, stored) in new[] { ("/rule", 409, true), ("/constraint", 409, true), ("/fault", 409, false), ("/bug", 500, false) })
        {
            (await site.PostAsync(path, path)).Is(status, "no");
            Equal(stored, (await site.PostAsync(path, path)).Is(status, "no").IsReplay, path);
        }
        await bank.HasPaymentsAsync(0);
        Equal(ClaimState.Unclaimed, await bank.StateOfAsync("%2Fbug"));
    }

    public static async Task ASuccessThatCannotCommitIsNeverSent()
    {
        await using var bank = await OpenAsync();
        await bank.QueryAsync("CREATE TABLE seats (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
        await using var site = await bank.StartAsync(async context =>
        {
            await PayAsync(context);
            context.Response.Headers.SetCookie = "paid=1";
            await context.Response.WriteAsync("paid");
            await context.Response.Body.FlushAsync();
            await (context.Request.Path.Value switch
            {
                "/swallowed" => Throws<DbException>(() => RunAsync(context, "SELECT 1 / 0")),
                "/deferred" => RunAsync(context, "INSERT INTO seats VALUES (1), (1)"),
                "/closed" => context.GetTransaction().Connection!.DisposeAsync().AsTask(),
                _ => StreamForEverAsync(context),
            });
            return Results.Empty;
        }, options => options.MaxResponseSize = 1000);

        foreach (var path in "/swallowed /deferred /closed /endless".Split(' '))
        {
            (await site.PostAsync(path, "k")).IsProblem(Problem.Internal).Has("Set-Cookie", null);
            (await site.SendAsync("POST", path, "{}")).IsProblem(Problem.Internal);
        }
        await bank.HasPaymentsAsync(0);

        static async Task StreamForEverAsync(HttpContext context)
        {
            while (true)
            {
                await context.Response.WriteAsync("more", context.RequestAborted);
            }
        }
    }

    public static async Task AHandlerThatEndsTheTransactionFailsAndIsNotRunAgain()
    {
        await using var bank = await OpenAsync();
        var runs = new Runs();
        await using var site = await bank.StartAsync(async context =>
        {
            runs.Next();
            var (transaction, words) = (context.GetTransaction(), context.Request.Path.Value!.Split('/'));
            await using var pay = transaction.Connection!.CreateCommand();
            pay.CommandText = "INSERT INTO payments (amount) VALUES (5)";
            await (words[1] switch { "commit" => transaction.CommitAsync(), "rollback" => transaction.RollbackAsync(), _ => transaction.DisposeAsync().AsTask() });
            await pay.ExecuteNonQueryAsync();
            return words[2] == "throw" ? throw new InvalidOperationException() : Results.StatusCode(int.Parse(words[2], provider: null));
        }, store: bank.NoStore);

        string[] paths = [.. "commit rollback dispose".Split(' ').SelectMany(end => "200 400 500 throw".Split(' '), (end, then) => $"/{end}/{then}")];
        foreach (var path in paths)
        {
            (await site.PostAsync(path, path)).Is(500);
            (await site.PostAsync(path, path)).IsProblem(Problem.OutcomeUnknown);
        }
        Equal(paths.Length, runs.Count);
        Contains("ended its transaction", (await site.SendAsync("POST", "/commit/200", "{}")).IsProblem(Problem.Internal).Body);
    }

    public static async Task AReopenedConnectionCannotWriteOutsideTheTransaction()
    {
        await using var bank = await OpenAsync();
        await using var site = await bank.StartAsync(async context =>
        {
            var connection = context.GetTransaction().Connection!;
            await using var pay = connection.CreateCommand();
            pay.CommandText = "INSERT INTO payments (amount) VALUES (5)";
            await connection.CloseAsync();
            await connection.OpenAsync();
            return await pay.ExecuteNonQueryAsync();
        });

        (await site.PostAsync("/", "k")).Is(500);
        await bank.HasPaymentsAsync(0);
    }

    public static async Task AnUnknownOutcomeIsHeldWhateverBecomesOfTheStore()
    {
        await using var bank = await OpenAsync();
        var runs = new Runs();
        async Task<object> Handle(HttpContext context)
        {
            await PayAsync(context);
            if (runs.Next() <= 2)
            {
                context.GetIdempotency()!.MarkOutcomeUnknown();
                return Results.StatusCode(502);
            }
            return "paid";
        }
        await using var up = await bank.StartAsync(Handle);
        await using var down = await bank.StartAsync(Handle, store: bank.NoStore);
        using var client = Connect();

        // The store has never heard of the second key, just as if it had lost it.
        foreach (var (key, first, second) in new[] { ("up", up, down), ("down", down, up) })
        {
            (await first.PostAsync("/", key)).Is(502);
            (await first.PostAsync("/", key)).IsProblem(Problem.OutcomeUnknown);
            (await second.PostAsync("/", key)).IsProblem(Problem.OutcomeUnknown);
            (await down.PostAsync("/", key, "[]")).IsProblem(Problem.KeyReused);
        }
        await bank.HasPaymentsAsync(0);

        await Eventually(async () => await bank.QueryAsync("SELECT bool_and(published) FROM penstock_idempotency") == "True");
        foreach (var key in new[] { "up", "down" })
        {
            True(await client.FreeAsync(bank.StoreKey(key), (await client.InspectAsync(bank.StoreKey(key))).AttemptId));
            (await up.PostAsync("/", key)).Is(200, "paid");
        }
        await bank.HasPaymentsAsync(2);
    }

    public static async Task ASerializationFailureFreesTheKey()
    {
        await using var bank = await OpenAsync();
        var runs = new Runs();
        await bank.QueryAsync("INSERT INTO payments (amount) VALUES (1)");
        await using var site = await bank.StartAsync(async context =>
        {
            if (runs.Next() == 1)
            {
                await bank.QueryAsync("UPDATE payments SET amount = 10");
            }
            return await RunAsync(context, "UPDATE payments SET amount = amount + 1 RETURNING amount");
        }, options => options.IsolationLevel = IsolationLevel.Serializable);

        (await site.PostAsync("/", "k")).IsProblem(Problem.Unavailable).Has("Retry-After", "1");
        (await site.PostAsync("/", "k")).Is(200, "11");
        True((await site.PostAsync("/", "k")).Is(200, "11").IsReplay);
    }

    public static async Task ASerializationFailureAtTheCommitFreesTheKey()
    {
        await using var bank = await OpenAsync();
        var (written, both, first) = (new Runs(), Signal(), Signal());
        await using var site = await bank.StartAsync(async context =>
        {
            await RunAsync(context, "INSERT INTO payments (amount) SELECT count(*) + 1 FROM payments");
            _ = written.Next() == 2 && both.TrySetResult();
            await (context.GetIdempotency()!.Key == "a" ? both : first).Task;
            return "paid";
        }, options => options.IsolationLevel = IsolationLevel.Serializable);

        var second = site.PostAsync("/", "b");
        (await site.PostAsync("/", "a")).Is(200);
        first.SetResult();
        (await second).IsProblem(Problem.Unavailable);
        (await site.PostAsync("/", "b")).Is(200);
        Equal("3", await bank.QueryAsync("SELECT sum(amount)::bigint FROM payments"));
    }
}
