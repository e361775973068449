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

    private sealed class StoppedClock : TimeProvider
    {
        public override long GetTimestamp() => 0;
    }
}
