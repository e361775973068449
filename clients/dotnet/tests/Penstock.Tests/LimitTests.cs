using System.Threading.RateLimiting;

namespace Penstock.Tests;

internal static class LimitTests
{
    public static async Task AServerPolicyAnswersWithHeadersAndProblems()
    {
        await using var site = await Site.StartAsync(app =>
        {
            app.MapGet("/", () => "ok").RequireLimit("api", options => options.LegacyHeaders = true);
            app.MapGet("/typo", () => "ok").RequireLimit("apj");
        });

        (await site.GetAsync("/")).Is(200).Has("RateLimit", "\"hourly\";r=2;t=3600;a=2;w=3600")
            .Has("RateLimit-Policy", "\"hourly\";q=3;w=3600").Has("X-RateLimit-Remaining", "2");
        await Times(2, _ => site.GetAsync("/"));
        var refused = (await site.GetAsync("/")).IsProblem(Problem.LimitExceeded);
        Contains("\"limit\":\"hourly\",\"violated-policies\":[\"hourly\"]", refused.Body);
        refused.Has("RateLimit", $"\"hourly\";r=0;t={refused["Retry-After"]};a=0;w={refused["Retry-After"]}");
        (await site.GetAsync("/", "X-Tenant: banned")).IsProblem(Problem.Blocked).Has("Retry-After", null);
        (await site.GetAsync("/", "X-Tenant: " + new string('x', 600))).IsProblem(Problem.Malformed);
        (await site.GetAsync("/typo")).IsProblem(Problem.Misconfigured);
    }

    public static async Task ARefusalByALaterPolicyCostsNothing()
    {
        await using var site = await Site.StartAsync(app =>
        {
            var group = app.MapGroup("").RequireLimit("wide", Daily("wide", 10), Limit.Concurrency("flight", 5));
            group.MapGet("/cheap", () => "ok");
            group.MapGet("/dear", () => "ok").RequireLimit("narrow", Daily("narrow", 1)).RequireLimit("wide", options => options.Cost = _ => 3);
        });

        Contains("\"wide\";r=7;", (await site.GetAsync("/dear")).Is(200)["RateLimit"]);
        for (var i = 0; i < 8; i++)
        {
            var refused = (await site.GetAsync("/dear")).IsProblem(Problem.LimitExceeded);
            Contains("\"wide\";r=7;", refused["RateLimit"]);
            Contains("\"limit\":\"narrow\"", refused.Body);
        }
        Contains("\"wide\";r=6;", (await site.GetAsync("/cheap")).Is(200)["RateLimit"]);
    }

    public static async Task ParallelRefusalsHoldNothingOfAnotherPolicy()
    {
        await using var site = await Site.StartAsync(app =>
        {
            var group = app.MapGroup("").RequireLimit("wide", Daily("wide", 21));
            group.MapGet("/0", () => "ok");
            group.MapGet("/1", () => "ok").RequireLimit("narrow", Daily("narrow", 1));
        });

        (await site.GetAsync("/1")).Is(200);
        var answers = await Times(40, i => site.GetAsync($"/{i % 2}"));
        Equal(20, answers.Count(answer => answer.Status == 200));
    }

    public static async Task OnlyFailedLoginsCountAndThenTheAddressIsLockedOut()
    {
        var (entered, answer) = (0, Signal());
        var failures = Limit.FixedWindow("failures", 3, Hour) with { Per = LimitScope.Address, Penalty = 2 * Hour };
        await using var site = await Site.StartAsync(app => app.MapGet("/{how}", async (string how) =>
        {
            if (how == "wrong")
            {
                Interlocked.Increment(ref entered);
                await answer.Task;
            }
            return how == "wrong" ? Results.Unauthorized() : how == "empty" ? Results.NoContent() : Results.Text("ok");
        }).RequireLimit(Unique(), options => (options.Limits, options.CountStatuses) = ([failures], [401])));

        foreach (var how in "right empty right empty right".Split(' '))
        {
            (await site.GetAsync("/" + how)).Has("RateLimit", "\"failures\";r=3;t=0;a=3;w=0");
        }
        var guesses = Enumerable.Range(0, 10).Select(i => site.GetAsync("/wrong", $"X-Tenant: {i}")).ToList();
        await Eventually(() => Task.FromResult(guesses.Count(guess => guess.IsCompleted) == 7));
        answer.SetResult();
        Equal((3, 3), ((await Task.WhenAll(guesses)).Count(guess => guess.Status == 401), entered));
        True(int.Parse((await site.GetAsync("/right")).IsProblem(Problem.LimitExceeded)["Retry-After"]!, null) > 7000);
    }

    public static async Task A401CountsTowardsTheRateButNotTheQuota()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/{status}", (int status) => Results.StatusCode(status))
            .RequireLimit(Unique(), Limit.FixedWindow("rate", 9, Hour), Limit.FixedWindow("quota", 9, 720 * Hour)));

        (await site.GetAsync("/401", "X-Tenant: someone")).Is(401);
        var left = (await site.GetAsync("/200", "X-Tenant: someone")).Is(200)["RateLimit"];
        Contains("\"rate\";r=7;", left);
        Contains("\"quota\";r=8;", left);
    }

    public static async Task AQuotaThatHoldsOnlyErrorsDoesNotLast()
    {
        var policy = Unique();
        await using var site = await Site.StartAsync(app => app.MapGet("/{status}", (int status) => Results.StatusCode(status))
            .RequireLimit(policy, options => (options.Limits, options.ChargeId) = ([Limit.FixedWindow("quota", 9, 720 * Hour)], context => context.Request.Path.Value)));
        using var client = Connect();
        async Task<long> LifeAfter(int status)
        {
            (await site.GetAsync($"/{status}", "X-Tenant: stranger")).Is(status);
            return (await client.ExecuteAsync("TTL", [$"penstock:limit:{{stranger}}:{policy}:quota"])).AsInt64();
        }

        True(await LifeAfter(404) is > 0 and <= 3600);
        True(await LifeAfter(401) is > 0 and <= 3600);
        True(await LifeAfter(200) > 3600);
        True(await LifeAfter(403) > 3600);
    }

    public static async Task APlanMayLiftALimitOrLeaveItOut()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", () => "ok").RequireLimit("api").RequireLimit("extra", Daily("extra", 9)));

        var refused = (await site.GetAsync("/", "X-Tenant: excluded")).IsProblem(Problem.NotInPlan).Has("Retry-After", null);
        Contains("does not include hourly", refused.Body);
        Contains("\"extra\";r=9;", refused["RateLimit"]);
        foreach (var answer in await Times(5, _ => site.GetAsync("/", "X-Tenant: boundless")))
        {
            answer.Is(200).Has("RateLimit-Policy", "\"extra\";q=9;w=86400");
        }
    }

    public static async Task TheDefaultPolicyCoversWhatNamesNone()
    {
        await using var site = await Site.StartAsync(
            app =>
            {
                app.MapGet("/", () => "ok");
                app.MapGet("/named", () => "ok").RequireLimit("api");
                app.MapGet("/health", () => "ok").DisableLimits();
            },
            penstock => penstock.AddLimits(limits => limits.AddPolicy("rest", Daily("day", 2)).AddPolicy("rest", options =>
            {
                options.Exempt = context => context.Request.Headers.ContainsKey("X-Staff");
                options.OnRefused = (context, decision) => context.Response.WriteAsync($"no {decision.Limits[0].Name}");
            }).DefaultPolicy = "rest"));

        (await site.GetAsync("/")).Is(200);
        (await site.GetAsync("/nowhere")).Is(404);
        True((await site.GetAsync("/")).Is(429, "no day")["Retry-After"] is not null);
        (await site.GetAsync("/named")).Is(200);
        (await site.GetAsync("/health")).Is(200).Has("RateLimit", null);
        (await site.GetAsync("/", "X-Staff: 1")).Is(200).Has("RateLimit", null);
    }

    public static async Task AnEstimateIsCorrected()
    {
        var limit = Limit.FixedWindow("tokens", 100, Hour) with { Unit = "tokens" };
        await using var site = await Site.StartAsync(app => app.MapGet("/", (HttpContext context, long used) => context.ReportUsage(used, "tokens"))
            .RequireLimit("llm", options => (options.Limits, options.Units) = ([limit], _ => new Dictionary<string, long> { ["tokens"] = 50 })));

        (await site.GetAsync("/?used=10")).Is(200).Has("RateLimit-Policy", "\"tokens\";q=100;qu=\"tokens\";w=3600");
        Contains("r=40", (await site.GetAsync("/?used=500")).Is(200)["RateLimit"]);
        (await site.GetAsync("/?used=1")).IsProblem(Problem.LimitExceeded);
    }

    public static async Task AnAnswerWithoutTheHandlerUsesNoUnits()
    {
        using var client = Connect();
        Limit[] limits = [Limit.FixedWindow("tokens", 100, Hour) with { Unit = "tokens" }, Limit.FixedWindow("calls", 100, Hour)];
        await using var site = await Site.StartAsync(app =>
        {
            var group = app.MapGroup("").RequireLimit("llm", options =>
                (options.Limits, options.Units) = (limits, _ => new Dictionary<string, long> { ["tokens"] = 10 }));
            group.MapPost("/ask", () => "ok").RequireIdempotency();
            group.MapGet("/page", () => "ok").CacheResponse(Hour);
        });

        for (var i = 0; i < 3; i++)
        {
            (await site.PostAsync("/ask", "1")).Is(200);
            (await site.GetAsync("/page")).Is(200);
        }
        (await site.PostAsync("/ask", "1", "[]")).IsProblem(Problem.KeyReused);
        var subject = new LimitSubject("llm", site.Tenant) { Limits = limits };
        await Eventually(async () => (await client.GetUsageAsync(subject)).Limits is [{ Remaining: 80 }, { Remaining: 93 }]);
    }

    public static async Task ThePermitIsBackBeforeTheAnswerEnds()
    {
        var done = Signal();
        await using var site = await Site.StartAsync(app => app.MapGet("/{how}", async (HttpResponse response, string how) =>
        {
            response.ContentLength = how == "complete" ? null : 2;
            await (how == "stream" ? response.Body.WriteAsync("ok"u8.ToArray()).AsTask() : response.WriteAsync("ok"));
            await (how == "complete" ? response.CompleteAsync() : Task.CompletedTask);
            await done.Task; // the client has its answer long before the handler returns
        }).RequireLimit("one", Limit.Concurrency("flight", 1)));

        foreach (var how in "stream writer complete stream".Split(' '))
        {
            (await site.GetAsync("/" + how, "Connection: close")).Is(200, "ok");
        }
        done.SetResult();
    }

    public static async Task NoNameStandsTwice()
    {
        await using var site = await Site.StartAsync(app => app
            .MapGet("/", (HttpResponse response) => response.Headers.Append("RateLimit", "\"n\";r=7"))
            .RequireLimit("a", Limit.FixedWindow("n", 9, Hour)).RequireLimit("b", Limit.FixedWindow("n", 3, Hour)).RequireLimit("c", Limit.FixedWindow("n", 5, Hour)));

        (await site.GetAsync("/")).Has("RateLimit", "\"n\";r=2;t=3600;a=2;w=3600, \"upstream-n\";r=7").Has("RateLimit-Policy", "\"n\";q=3;w=3600");
    }

    public static async Task TheBuiltInMiddlewareCanCountOnTheServer()
    {
        using var client = Connect();
        var tenant = Unique();
        using var limiter = new PenstockRateLimiter<HttpContext>(client, _ => new LimitSubject("api", tenant), new LimitOptions { Timeout = Patience });
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", () => "ok"),
            penstock => penstock.Services.AddRateLimiter(options => (options.GlobalLimiter, options.RejectionStatusCode) = (limiter, 429)),
            pipeline: app => app.UseRateLimiter());

        True((await limiter.AcquireAsync(new DefaultHttpContext(), 0)).IsAcquired);
        Equal("200 200 200 429 429", string.Join(' ', (await Times(5, _ => site.GetAsync("/"))).Select(answer => answer.Status).Order()));
        True(!(await limiter.AcquireAsync(new DefaultHttpContext(), 0)).IsAcquired);
        True((await limiter.AcquireAsync(new DefaultHttpContext())).TryGetMetadata(MetadataName.RetryAfter, out var wait) && wait > Hour / 2);

        var options = new LimitOptions { Limits = [Limit.Concurrency("one", 1) with { Period = Hour }], Timeout = Patience };
        using var single = new PenstockRateLimiter<string>(client, who => new LimitSubject("single", who), options);
        using (var lease = await single.AcquireAsync(tenant))
        {
            True(lease.IsAcquired && !(await single.AcquireAsync(tenant)).IsAcquired);
        }
        await Eventually(async () => (await single.AcquireAsync(tenant)).IsAcquired);
    }
}
