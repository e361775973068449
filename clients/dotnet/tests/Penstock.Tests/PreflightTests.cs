namespace Penstock.Tests;

internal static class PreflightTests
{
    private static readonly string[] Preflight = ["Origin: https://app.test", "Access-Control-Request-Method: PUT"];

    public static async Task APreflightSpendsNoQuota()
    {
        await using var site = await Site.StartAsync(app => app.Map("/", (HttpResponse response) =>
        {
            (response.Headers.AccessControlAllowOrigin, response.Headers.AccessControlAllowMethods) = ("https://app.test", "PUT");
            return "OK";
        }).RequireLimit("day", Daily("day", 1)));

        for (var i = 0; i < 120; i++)
        {
            (await site.SendAsync("OPTIONS", "/", null, Preflight)).Is(200, "").Has("Access-Control-Allow-Methods", "PUT");
        }
        (await site.GetAsync("/")).Is(200, "OK");
        (await site.SendAsync("OPTIONS", "/", null, Preflight)).Is(200);

        (await site.SendAsync("OPTIONS", "/", "{}", Preflight)).IsProblem(Problem.LimitExceeded);
        (await site.SendAsync("OPTIONS", "/?_method=POST", null, Preflight)).IsProblem(Problem.LimitExceeded);
        foreach (var header in new[] { "Authorization: Basic eDp5", "Cookie: session=1", "X-HTTP-Method-Override: POST" })
        {
            (await site.SendAsync("OPTIONS", "/", null, [header, .. Preflight])).IsProblem(Problem.LimitExceeded);
        }
    }

    public static async Task ASignedInUsersPreflightIsCounted()
    {
        await using var site = await Site.StartAsync(
            app => app.Map("/export", Unique).RequireAuthorization().RequireLimit("day", Daily("day", 1)),
            penstock => HeaderSignIn.AddTo(penstock));

        (await site.GetAsync("/export", "X-Who: ann")).Is(200);
        (await site.SendAsync("OPTIONS", "/export", null, ["X-Who: ann", .. Preflight])).IsProblem(Problem.LimitExceeded);
    }

    public static async Task AHandlerThatIgnoresTheMethodGivesAPreflightNothing()
    {
        var runs = 0;
        await using var site = await Site.StartAsync(
            app => app.Map("/", () => Results.Created("/secret", Interlocked.Increment(ref runs))).RequireLimit("day", Daily("day", 1)),
            penstock => penstock.Services.AddSingleton<TimeProvider>(new StoppedClock()));

        for (var i = 0; i < 30; i++)
        {
            (await site.SendAsync("OPTIONS", "/", null, Preflight)).Is(204, "").Has("Location", null);
        }
        Equal(10, runs);
    }

    public static async Task ABurstOfPreflightsBringsALoginTenRunsAndNoPassword()
    {
        var (runs, guesses) = (0, "");
        await using var site = await Site.StartAsync(
            app => app.Map("/", async (HttpRequest request) =>
            {
                Interlocked.Increment(ref runs);
                guesses += $"{request.Query["password"]}{request.Headers["X-Password"]}";
                await Task.Yield();
                return "page";
            }).RequireLimit("day", Daily("day", 1)),
            penstock => penstock.Services.AddSingleton<TimeProvider>(new StoppedClock()));

        await Task.WhenAll(Enumerable.Range(0, 40).Select(_ => site.SendAsync("OPTIONS", "/?password=1", null, ["X-Password: 2", .. Preflight])));
        Equal((10, ""), (runs, guesses));
    }

    public static async Task AHandlerThatGrantsAPreflightAndGoesOnIsCounted()
    {
        var runs = 0;
        await using var site = await Site.StartAsync(
            app => app.Map("/", (HttpResponse response) =>
            {
                (response.Headers.AccessControlAllowOrigin, response.Headers.AccessControlAllowMethods) = ("*", "PUT");
                return $"page {++runs}";
            }).RequireLimit("day", Daily("day", 1)),
            penstock => penstock.Services.AddSingleton<TimeProvider>(new StoppedClock()));

        for (var i = 0; i < 100; i++)
        {
            await site.SendAsync("OPTIONS", "/", null, Preflight);
        }
        Equal(91, runs);
    }

    public static async Task OuterCorsCoversHitsReplaysAndRefusals()
    {
        var runs = 0;
        await using var site = await Site.StartAsync(
            app =>
            {
                app.MapGet("/", () => $"{++runs}").RequireLimit("get", Daily("get", 3)).CacheResponse(TimeSpan.FromHours(1));
                app.MapPost("/", () => $"{++runs}").RequireLimit("post", Daily("post", 3)).RequireIdempotency();
            },
            penstock => penstock.Services.AddCors(),
            pipeline: app => app.UseCors(cors => cors.WithOrigins("https://a.test", "https://b.test").WithExposedHeaders("Retry-After")).UsePenstock());

        foreach (var method in new[] { "GET", "POST" })
        {
            foreach (var (origin, status) in new[] { ("a", 200), ("other", 200), ("a", 200), ("b", 429), ("other", 429) })
            {
                var (url, listed) = ($"https://{origin}.test", origin != "other");
                (await site.SendAsync(method, "/", null, [$"Origin: {url}", $"Idempotency-Key: {status}"])).Is(status)
                    .Has("Access-Control-Allow-Origin", listed ? url : null).Has("Access-Control-Expose-Headers", listed ? "Retry-After" : null);
            }
        }
        Equal(3, runs); // the cache keeps the page of each origin apart
    }

    private sealed class StoppedClock : TimeProvider
    {
        public override long GetTimestamp() => 0;
    }
}
