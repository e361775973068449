namespace Penstock.Tests;

internal static class ResolverTests
{
    public static async Task OneRetryAsksAndAllGetTheAnswer()
    {
        var paid = IdempotencyResolution.Ran(200, "paid"u8.ToArray(), new HeaderDictionary { ["Location"] = "/1" });
        foreach (var (answer, body, location) in new[] { (paid, "paid", "/1"), (IdempotencyResolution.NotRun, "attempt 2", null) })
        {
            var asked = new Runs();
            await using var site = await ForgetfulAsync(Unique(), _ =>
            {
                asked.Next();
                return answer;
            });
            (await site.PostAsync("/", "k")).Is(502);
            await Times(10, async _ => (await site.PostAsync("/", "k")).Is(200, body).Has("Location", location));
            Equal(1, asked.Count);
        }
    }

    public static async Task WithoutAnAnswerNothingChanges()
    {
        var resolvers = new Func<IdempotencyResolution>[]
        {
            () => throw new TimeoutException(),
            () => null!,
            () => IdempotencyResolution.Ran(100),
            () => IdempotencyResolution.Ran(200, new byte[StoredResponse.MaxSize]),
            () => IdempotencyResolution.Ran(200, headers: new HeaderDictionary { ["A"] = "b\r\nC: d" }),
        };
        var asked = new Runs();
        await using var site = await ForgetfulAsync(Unique(), question =>
        {
            asked.Next();
            return resolvers[question.Key[0] - '0']();
        });
        for (var i = 0; i < resolvers.Length; i++)
        {
            (await site.PostAsync("/", $"{i}")).Is(502);
            (await site.PostAsync("/", $"{i}")).IsProblem(Problem.OutcomeUnknown).Has("Retry-After", "1");
            True(asked.Count > i);
        }
    }

    public static async Task AnotherProcessResolvesWhatNobodyRetries()
    {
        var (name, tenant, target) = (Unique(), "X-Tenant: a:" + Unique(), $"/{new string('a', 300)}?b=c%20d");
        string host;
        await using (var old = await ForgetfulAsync(name, _ => throw new TimeoutException()))
        {
            (await old.PostAsync(target, "\"k: 1\"", "{}", tenant, "X-Caller: ann")).Is(502);
            host = new Uri(old.Url).Authority;
        }

        var asked = new TaskCompletionSource<IdempotencyQuestion>();
        await using var site = await ForgetfulAsync(name, question => asked.TrySetResult(question) ? IdempotencyResolution.Ran(201) : null!);
        Equal(new IdempotencyQuestion("k: 1", tenant["X-Tenant: ".Length..], "ann", 1, "POST", host, target), await asked.Task);
        (await site.PostAsync(target, "\"k: 1\"", "{}", tenant, "X-Caller: ann")).Is(201);
    }

    public static async Task TheGuidesResolverSettlesAPayment()
    {
        static Task<byte[]?> FindOrFenceAsync(IServiceProvider services, IdempotencyQuestion question, CancellationToken cancellationToken) =>
            Task.Run(() => services.GetRequiredService<Runs>().Next() == 1 && question.Attempt == 2 ? "paid"u8.ToArray() : null, cancellationToken);
        static IResult Pay() => Results.StatusCode(502);
        await using var site = await Site.StartAsync(configure: penstock => penstock.Services.AddScoped<Runs>(), map: app =>
        {
            var resolver = new IdempotencyResolver("payments", async (question, services, cancellationToken) =>
                await FindOrFenceAsync(services, question, cancellationToken) is { } receipt
                    ? IdempotencyResolution.Ran(StatusCodes.Status201Created, receipt)
                    : IdempotencyResolution.NotRun);
            app.MapPost("/payments", Pay).RequireIdempotency(options => options.Resolver = resolver);
        });

        await Eventually(async () => await site.PostAsync("/payments", "k") is { Status: 201, Body: "paid" });
    }

    // Its first attempt at each key ends with an unknown outcome.
    private static Task<Site> ForgetfulAsync(string name, Func<IdempotencyQuestion, IdempotencyResolution> resolve) => Site.StartAsync(app => app
        .MapPost("/{**path}", (HttpContext context) =>
            context.GetIdempotency()!.Attempt is > 1 and var attempt ? Results.Text($"attempt {attempt}") : Results.StatusCode(502))
        .RequireIdempotency(options => (options.Wait, options.Resolver) = (Patience, new(name, (question, _, _) => Task.Run(() => resolve(question))))));
}
