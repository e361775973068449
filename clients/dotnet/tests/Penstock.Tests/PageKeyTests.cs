namespace Penstock.Tests;

/// <summary>What is particular to ASP.NET Core in cache keys and groups. The Go scenario suite covers the rest.</summary>
internal static class PageKeyTests
{
    public static async Task AHandlerFindsNothingThatTheKeyLeavesOut()
    {
        var (runs, afterwards) = (new Runs(), new TaskCompletionSource<string>());
        await using var site = await Site.StartAsync(
            app => app.MapGet(
                "/",
                [CacheResponse(3600, OnlyQuery = ["id"], IgnoreCookies = ["_ga*"])] (HttpRequest request, string? id, string? x) =>
                    $"{runs.Next()} {id} [{x}] [{request.Cookies["_ga"]}] {request.QueryString}"),
            pipeline: app => app.Use(async (context, next) =>
            {
                _ = (context.Request.Query.Count, context.Request.Cookies.Count);
                await next(context);
                afterwards.TrySetResult($"{context.Request.Query["x"]} {context.Request.Cookies["_ga"]}");
            }).UsePenstock());

        (await site.GetAsync("/?x=evil&id=7", "Cookie: _ga=evil")).Is(200, "1 7 [] [] ?id=7");
        Equal("evil evil", await afterwards.Task);
        (await site.GetAsync("/?id=7", "Cookie: _ga=2")).Is(200, "1 7 [] [] ?id=7");
        (await site.GetAsync("/?id=7")).Is(200, "1 7 [] [] ?id=7");
        (await site.GetAsync("/?id=7&access_token=ann")).Is(200, "2 7 [] [] ?id=7");
    }

    public static async Task ABackgroundRefreshLeavesOutTheSame()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app => app.MapGet("/", (HttpRequest request) => $"{Math.Min(runs.Next(), 2)}{request.QueryString}")
            .CacheResponse(TimeSpan.FromMilliseconds(1), options => (options.StaleWhileRevalidate, options.Query) = (Hour, new() { Ignore = ["*"] })));

        await Eventually(async () => (await site.GetAsync("/?x=evil")).Body == "2");
    }

    public static async Task GroupsAndPrefixesNeedNoCacheOnTheWrite()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app =>
        {
            app.MapPost("/import", (HttpResponse response) => response.Headers.Append("Cache-Group-Invalidation", "\"catalog\""));
            app.MapGet("/catalog/7", (HttpResponse response) =>
            {
                response.Headers["Cache-Groups"] = "\"catalog\"";
                return runs.Next();
            }).CacheResponse(Hour);
        });
        var cache = site.Services.GetRequiredService<PenstockCache>();

        (await site.GetAsync("/catalog/7")).Is(200, "1");
        await site.SendAsync("POST", "/import", null, "Host: other.test");
        await cache.RemoveByPrefixAsync(site.Url + "/cat");
        (await site.GetAsync("/catalog/7")).Is(200, "1");
        (await site.SendAsync("POST", "/import", null)).Is(200).Has("Cache-Status", null);
        (await site.GetAsync("/catalog/7")).Is(200, "2");
        await cache.RemoveByPrefixAsync(site.Url + "/catalog");
        (await site.GetAsync("/catalog/7")).Is(200, "3");
    }

    public static void WrongKeySettingsAreRefused()
    {
        foreach (var (name, options) in new Dictionary<string, ResponseCacheOptions>
        {
            ["not both"] = new() { Query = new() { Ignore = ["a"], Only = ["b"] } },
            ["Query.Only"] = new() { Query = new() { Only = ["a=1"] } },
            ["IgnoreCookies"] = new() { IgnoreCookies = ["_ga, _gid"] },
            ["Vary"] = new() { Vary = ["*"] },
        })
        {
            Contains(name, options.Validate().FailureMessage);
        }
    }
}
