using static Penstock.Tests.Bank;

namespace Penstock.Tests;

/// <summary>Transactions under duplicates and failures. The Go tests kill a process.</summary>
internal static class TransactionFaultTests
{
    private static readonly TimeSpan Moment = TimeSpan.FromMilliseconds(1);

    public static async Task ALostCommitIsLookedUp()
    {
        await using var bank = await OpenAsync();
        using var relay = new Relay(Postgres);
        await using var site = await bank.StartAsync(Pay, options => options.Database = new(bank.Pool(address: relay.Address), "payments"));

        relay.LoseAt("COMMIT\0", deliver: true);
        True(!(await site.PostAsync("/", "reply")).Is(200, "1").IsReplay);
        relay.LoseAt("COMMIT\0", deliver: false);
        (await site.PostAsync("/", "command")).IsProblem(Problem.Unavailable);
        await bank.HasPaymentsAsync(1);
        Equal(ClaimState.Unclaimed, await bank.StateOfAsync("command"));
        (await site.PostAsync("/", "command")).Is(200, "3");

        relay.LoseAt("COMMIT\0", deliver: false);
        (await site.SendAsync("POST", "/", "{}")).IsProblem(Problem.NotSaved).Has("Retry-After", null);
    }

    public static async Task AStalledAttemptIsEvictedAndCannotCommit()
    {
        await using var bank = await OpenAsync();
        var gate = new Gate();
        await using var stalled = await bank.StartAsync(gate.PayAsync, options => options.Lock = Hour, bank.NoStore);
        await using var other = await bank.StartAsync(Pay, options => (options.Lock, options.Wait) = (Moment * 100, Patience), bank.NoStore);

        var first = stalled.PostAsync("/", "k");
        await gate.Reached.Task;
        (await other.PostAsync("/", "k")).Is(200, "2");
        gate.Open.SetResult();
        (await first).IsProblem(Problem.Unavailable);
        (await stalled.PostAsync("/", "k")).Is(200, "2");
        await bank.HasPaymentsAsync(1);
    }

    public static async Task EitherSignOfLifeKeepsASlowAttempt()
    {
        await using var bank = await OpenAsync();
        var (gate, time) = (new Gate(), new ManualTime());
        await using var slow = await bank.StartAsync(gate.PayAsync, options => options.Lock = Hour, time: time);
        await using var withStore = await bank.StartAsync(Pay, options => options.Lock = Moment);
        await using var without = await bank.StartAsync(Pay, options => options.Lock = Moment, bank.NoStore);

        var first = slow.PostAsync("/", "k");
        await gate.Reached.Task;
        (await withStore.PostAsync("/", "k")).IsProblem(Problem.InProgress);
        (await withStore.PostAsync("/", "k", "[]")).IsProblem(Problem.KeyReused);
        time.Advance(Hour / 2);
        await Eventually(async () => await bank.QueryAsync("SELECT count(*) FROM penstock_idempotency") == "1");
        (await without.PostAsync("/", "k")).IsProblem(Problem.InProgress);
        gate.Open.SetResult();
        (await first).Is(200, "1");
    }

    public static async Task DuplicatesWaitWithoutAConnection()
    {
        await using var bank = await OpenAsync();
        var (gate, arrived) = (new Gate(), new Runs());
        await using var site = await bank.StartAsync(
            context => context.Request.Path == "/slow" ? gate.PayAsync(context) : Pay(context),
            options => (options.Database, options.Wait) = (new(bank.Pool(size: 2), "payments"), Patience),
            before: app => app.Use((context, next) =>
            {
                arrived.Next();
                return next(context);
            }));

        var duplicates = Times(20, _ => site.PostAsync("/slow", "k"));
        await gate.Reached.Task;
        await Eventually(() => Task.FromResult(arrived.Count == 20));
        (await site.PostAsync("/", "other")).Is(200, "2");
        gate.Open.SetResult();
        Equal(19, (await duplicates).Count(answer => answer.Is(200, "1").IsReplay));
    }

    public static async Task TheHandlerDoesNotRunWithoutItsTableOrAConnection()
    {
        await using var bank = await OpenAsync();
        var (runs, usedUp) = (new Runs(), bank.Pool(size: 1));
        await using var taken = await usedUp.OpenConnectionAsync();
        await using var absent = PgDataSource.Create(Postgres, "absent", 1);
        foreach (var (database, timeout, problem) in new (IdempotencyDatabase, TimeSpan, Problem)[]
        {
            (new(bank.Pool(), "payments", schema: "Else\"where"), Patience, Problem.Misconfigured),
            (new(absent, "payments"), Patience, Problem.Misconfigured),
            (new(bank.Pool(address: bank.NoStore), "payments"), Patience, Problem.Unavailable),
            (new(usedUp, "payments"), Moment * 50, Problem.Unavailable),
        })
        {
            await using var site = await bank.StartAsync(_ => Task.FromResult<object>(runs.Next()), options => (options.Database, options.Timeout) = (database, timeout));
            (await site.PostAsync("/", "k")).IsProblem(problem);
            (await site.SendAsync("POST", "/", "{}")).IsProblem(problem);
        }
        Equal(0, runs.Count);
        Equal(ClaimState.Unclaimed, await bank.StateOfAsync("k"));
    }

    public static async Task TheStoreCatchesUpAfterAnOutage()
    {
        await using var bank = await OpenAsync();
        using var relay = new Relay();
        await using var site = await bank.StartAsync(Pay, store: relay.Address);
        await using var plain = await bank.StartAsync(Pay, options => options.Database = null);

        relay.Cut();
        (await site.PostAsync("/", "k")).Is(200, "1");
        await bank.QueryAsync("UPDATE penstock_idempotency SET created_at = now() - interval '1 minute'");
        relay.Restore();
        await Eventually(async () => await bank.QueryAsync("SELECT published FROM penstock_idempotency") == "True");
        True((await plain.PostAsync("/", "k")).Is(200, "1").IsReplay);
    }

    public static async Task ASilentStoreIsSkippedUntilItAnswers()
    {
        await using var bank = await OpenAsync();
        using var relay = new Relay();
        await using var site = await bank.StartAsync(Pay, options => options.StoreGrace = Moment * 300, relay.Address);

        relay.HoldReplies();
        (await site.PostAsync("/", "a")).Is(200, "1");
        (await site.PostAsync("/", "b")).Is(200, "2");
        Equal(ClaimState.Unclaimed, await bank.StateOfAsync("b"));
        relay.Restore();
        await Eventually(async () => (await site.PostAsync("/", "b")).IsReplay && await bank.StateOfAsync("b") == ClaimState.Completed);
    }

    public static async Task WhatTheStoreHoldsFromBeforeTheTableIsReplayed()
    {
        await using var bank = await OpenAsync();
        await using var old = await bank.StartAsync(_ => Task.FromResult<object>("old"), options => options.Database = null);
        await using var site = await bank.StartAsync(Pay);

        (await old.PostAsync("/", "k")).Is(200, "old");
        (await site.PostAsync("/", "k")).Is(200, "old");
        await bank.HasPaymentsAsync(0);
    }

    public static async Task ARetryThatALimitRefusesIsAnsweredFromTheTable()
    {
        await using var bank = await OpenAsync();
        await using var site = await bank.StartAsync(Pay);
        await using var without = await bank.StartAsync(Pay, store: bank.NoStore);
        Task<string> Lasts() => bank.QueryAsync("SELECT expires_at > now() + interval '29 days' FROM penstock_idempotency");

        (await site.PostAsync("/limited", "k")).Is(200, "1");
        Equal("True", await Lasts());
        await bank.QueryAsync("UPDATE penstock_idempotency SET expires_at = now() + interval '1 hour'");
        (await site.PostAsync("/limited", "k", "[]")).IsProblem(Problem.LimitExceeded);
        Equal("True", await Lasts());
        (await site.PostAsync("/limited", "new")).IsProblem(Problem.LimitExceeded);
        True((await site.PostAsync("/limited", "k")).Is(200, "1").IsReplay);
        (await without.PostAsync("/limited", "other")).Is(200, "2");
        True((await without.PostAsync("/limited", "k")).Is(200, "1").IsReplay);
    }

    public static async Task AHandlerOutlivesItsClientAndAStoppingHostWaitsForTheStore()
    {
        await using var bank = await OpenAsync();
        var gate = new Gate();
        await using var site = await bank.StartAsync(gate.PayAsync);
        using var hangUp = new CancellationTokenSource();

        var request = site.OpenAsync("POST", "/", "{}", ["Idempotency-Key: k"], hangUp.Token);
        await gate.Reached.Task;
        await hangUp.CancelAsync();
        await Throws<OperationCanceledException>(() => request);
        var stopped = site.Services.GetRequiredService<IHost>().StopAsync();
        gate.Open.SetResult();
        await stopped;
        await bank.HasPaymentsAsync(1);
        Equal(ClaimState.Completed, await bank.StateOfAsync("k"));
    }

    private static async Task<object> Pay(HttpContext context) => await PayAsync(context);

    /// <summary>A handler that pays, and then waits.</summary>
    private sealed class Gate
    {
        public TaskCompletionSource Reached { get; } = Signal();

        public TaskCompletionSource Open { get; } = Signal();

        public async Task<object> PayAsync(HttpContext context)
        {
            var id = await Bank.PayAsync(context);
            Reached.TrySetResult();
            await Open.Task.WaitAsync(context.RequestAborted);
            return id;
        }
    }
}
