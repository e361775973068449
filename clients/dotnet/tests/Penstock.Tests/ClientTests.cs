namespace Penstock.Tests;

internal static class ClientTests
{
    public static async Task LimitsAreExactAndCarryEveryField()
    {
        using var client = Connect();
        var subject = new LimitSubject("fields", Unique(), "ann")
        {
            Limits =
            [
                Daily("day", 50) with { Burst = 100, Durable = true },
                Limit.FixedWindow("tokens", 5000, CalendarPeriod.Month) with { Unit = "tokens", TimeZone = "Europe/Berlin" },
                Limit.SlidingWindow("shadow", 1000, Hour) with { Per = LimitScope.Caller, DryRun = true },
            ],
        };
        var charge = new Charge(2) { Units = new Dictionary<string, long> { ["tokens"] = 10 } };
        Equal(50, (await Times(300, _ => client.CheckAsync(subject, charge))).Count(decision => decision.IsAllowed));

        var refused = await client.CheckAsync(subject, charge);
        True(refused is { Outcome: LimitOutcome.Refused, Remaining: 0, RetryAfter.TotalMinutes: > 1 });
        True(refused.Limits is [{ Name: "day", Algorithm: LimitAlgorithm.TokenBucket, Allowance: 50, Exceeded: true }, _, _]);
        True(refused.Limits is [_, { Unit: "tokens" }, { Remaining: 900 }]);
        Equal(LimitOutcome.WouldRefuse, (await client.CheckAsync(subject, charge with { DryRun = true })).Outcome);

        await client.AdjustAsync(subject, new Charge(-5));
        Equal(5, (await client.GetUsageAsync(subject)).Limits[0].Remaining);
        await Fails(PenstockError.Invalid, () => client.CheckAsync(subject, new Charge(101)));
        await Fails(PenstockError.UnknownPolicy, () => client.CheckAsync(new LimitSubject("nosuch", "acme")));
        Equal(LimitOutcome.Blocked, (await client.CheckAsync(new LimitSubject("api", "banned"))).Outcome);
    }

    public static async Task AClaimGoesThroughEveryState()
    {
        using var client = Connect();
        var (key, request) = (Unique(), new IdempotencyRequest { Fingerprint = "f", Credential = "ann", Lock = Hour });
        async Task<ClaimState> StateOf(IdempotencyRequest asked) => (await client.BeginAsync(key, asked)).State;

        True(await client.AbortAsync(key, (await client.BeginAsync(key, request)).Token));
        var claim = await client.BeginAsync(key, request);
        Equal(ClaimState.Pending, await StateOf(request));
        Equal(ClaimState.Conflict, await StateOf(request with { Fingerprint = "g" }));
        Equal(ClaimState.OtherCredentials, await StateOf(request with { Credential = "bob" }));
        True(await client.RenewAsync(key, claim.Token) && !await client.RenewAsync(key, claim.Token + 1) && !await client.FreeAsync(key, claim.Token));

        True(await client.AbandonAsync(key, claim.Token));
        Equal(ClaimState.Unknown, await StateOf(request));
        Equal(new IdempotencyRecord(ClaimState.Unknown, claim.Token, "", ""), await client.InspectAsync(key));
        True(!await client.FreeAsync(key, claim.Token - 1) && !await client.SettleAsync(key, claim.Token - 1, new byte[] { 6 }));
        True(await client.SettleAsync(key, claim.Token, new byte[] { 7 }) && !await client.CompleteAsync(key, claim.Token, new byte[] { 8 }));
        True((await client.BeginAsync(key, request)).Result.ToArray() is [7]);
    }

    public static async Task RunOnceRunsOnceAndAgainAfterAFailure()
    {
        using var client = Connect();
        var (key, runs, waiting) = (Unique(), new Runs(), new IdempotencyRequest { Wait = Patience });
        await Throws<IOException>(() => client.RunOnceAsync<int>(key, (_, _) => throw new IOException("the broker went away")));

        var results = await Times(30, _ => client.RunOnceAsync(key, (attempt, _) => Task.FromResult($"attempt {attempt}, run {runs.Next()}"), waiting));
        True(results.All(result => result is { IsDone: true, Value: "attempt 2, run 1" }));
        Equal(1, results.Count(result => result.State == ClaimState.Acquired));

        var (held, holding) = (Unique(), new IdempotencyRequest { OnUnknown = OnUnknown.Hold });
        await Throws<IOException>(() => client.RunOnceAsync(held, (_, _) => Task.FromException(new IOException()), holding));
        Equal(ClaimState.Unknown, await client.RunOnceAsync(held, (_, _) => Task.CompletedTask, holding));
    }

    public static async Task AnInvalidationBeatsAFillInFlight()
    {
        using var client = Connect();
        var (key, tag) = (Unique(), Unique());
        var item = new CacheItem(new byte[] { 1 }, Hour) { Tags = [tag], Keep = Hour };
        var first = await client.GetAsync(key);
        Equal(EntryState.Busy, (await client.GetAsync(key)).State);
        await client.InvalidateAsync(tags: [tag]);
        True(!await client.FillAsync(key, first.Token, item));

        await client.PutAsync(key, item);
        var refresh = await client.GetAsync(key, new CacheLookup { Refresh = true });
        True(refresh is { State: EntryState.Fill, Value: [1], Token: > 0 });
        True(await client.RenewFillAsync(key, refresh.Token, Hour) && await client.AbandonFillAsync(key, refresh.Token));
        await client.InvalidateAsync([key]);
        True(await client.GetAsync(key, new CacheLookup { Peek = true }) is { State: EntryState.Miss, Value: null });
    }

    public static async Task LocksExcludeAndTheirFencesGrow()
    {
        using var client = Connect();
        var (key, fences, inside) = (Unique(), new List<long>(), 0);
        await Times(8, async _ =>
        {
            await using var held = await client.TryLockAsync(key, new LeaseRequest(Hour) { Wait = Patience });
            Equal(1, Interlocked.Increment(ref inside));
            fences.Add(held!.Fence);
            await client.PingAsync();
            return Interlocked.Decrement(ref inside);
        });
        True(fences.Count == 8 && fences.SequenceEqual(fences.Distinct().Order()));

        var semaphore = Unique();
        Equal(3, (await Times(5, _ => client.AcquireLeaseAsync(semaphore, new LeaseRequest(Hour) { Holders = 3 }))).Count(token => token is not null));
    }

    public static async Task ALockIsGivenUpBeforeItCanLapse()
    {
        var time = new ManualTime();
        using var relay = new Relay();
        using var client = Connect(relay.Address, time: time);
        await using var held = await client.TryLockAsync(Unique(), new LeaseRequest(TimeSpan.FromMinutes(100)));

        relay.Cut();
        time.Advance(TimeSpan.FromMinutes(89));
        True(!held!.Lost.IsCancellationRequested);
        time.Advance(TimeSpan.FromMinutes(2));
        True(held.Lost.IsCancellationRequested);
    }

    public static async Task ARenewalNoticesThatTheLockIsGone()
    {
        var (time, key) = (new ManualTime(), Unique());
        using var client = Connect(configure: options => options.CommandTimeout = 2 * Hour, time: time);
        await using var held = await client.TryLockAsync(key, new LeaseRequest(Hour));
        await client.ExecuteAsync("DEL", [key]);

        time.Advance(Hour / 3);
        await Throws<OperationCanceledException>(() => Task.Delay(Patience, held!.Lost));
    }
}
