namespace Penstock.Tests;

/// <summary>What is particular to ASP.NET Core in response caching. The Go scenario suite covers the rest.</summary>
internal static class PageTests
{
    private static readonly TimeSpan Instant = TimeSpan.FromMilliseconds(1);

    public static async Task ABackgroundRefreshHasItsOwnScopeAndKeepsTheRequest()
    {
        var (runs, ambient, scopes) = (new Runs(), new AsyncLocal<string>(), new System.Collections.Concurrent.ConcurrentQueue<Scoped>());
        var finish = Signal();
        await using var site = await Site.StartAsync(
            app => app.MapGet("/{id}", async (string id, Scoped scoped, IHttpContextAccessor accessor, HttpContext context) =>
            {
                var run = runs.Next();
                scopes.Enqueue(scoped);
                await (run == 1 ? Task.CompletedTask : finish.Task);
                context.Response.Headers.CacheControl = run == 1 ? default : "max-age=3600";
                return $"{run} {id} {context.Items["seen"]} {ambient.Value} {scoped.Disposed} {accessor.HttpContext == context}";
            }).CacheResponse(Instant, options => options.StaleWhileRevalidate = Hour),
            penstock => penstock.Services.AddScoped<Scoped>().AddHttpContextAccessor(),
            pipeline: app => app.Use(async (context, next) =>
            {
                context.Items["seen"] = ambient.Value = "acme";
                await next(context);
            }).UsePenstock());

        var first = (await site.GetAsync("/a")).Is(200, "1 a acme acme False True");
        await Eventually(async () => (await site.GetAsync("/a")).Is(200, first.Body) is not null && runs.Count == 2);
        True((await Times(10, _ => site.GetAsync("/a"))).All(stale => stale.Body == first.Body));

        finish.SetResult();
        await Eventually(async () => (await site.GetAsync("/a")).Body == "2 a acme acme False True");
        await Eventually(() => Task.FromResult(scopes.All(scoped => scoped.Disposed)));
        Equal((2, 2), (runs.Count, scopes.Distinct().Count()));
    }

    public static async Task AKeptCopyStandsInForAnErrorWithOuterHeadersIntact()
    {
        var how = "fine";
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", async (HttpResponse response) =>
            {
                (response.StatusCode, response.Headers["X-How"]) = (how == "status" ? 503 : 200, how);
                await response.WriteAsync(how);
                _ = how == "exception" ? throw new IOException("boom") : 0;
            }).CacheResponse(Instant, options => options.StaleIfError = Hour).RequireLimit("roomy", Daily("day", 100_000)));

        (await site.GetAsync("/")).Is(200, "fine");
        foreach (var (failure, status) in new[] { ("status", "; fwd-status=503"), ("exception", "") })
        {
            how = failure;
            await Eventually(async () =>
                (await site.GetAsync("/")).Is(200, "fine").Has("X-How", "fine").Has("RateLimit-Policy", "\"day\";q=100000;w=86400")["Cache-Status"]
                == $"Penstock; fwd=stale{status}; detail=stale-if-error");
        }
    }

    public static async Task AHeaderThatOuterMiddlewareAlsoSetsStillCounts()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", (HttpResponse response) =>
            {
                response.Headers.CacheControl = "no-store";
                return runs.Next();
            }).CacheResponse(Hour),
            pipeline: app => app.Use((context, next) =>
            {
                context.Response.Headers.CacheControl = "no-store";
                return next(context);
            }).UsePenstock());

        (await site.GetAsync("/")).Is(200, "1").Has("Cache-Status", "Penstock; fwd=miss");
        (await site.GetAsync("/")).Is(200, "2").Has("Cache-Status", "Penstock; fwd=bypass");
    }

    public static async Task ASignedInUserNeverSharesAPage()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", (HttpContext context) => context.User.Identities.Last().Name).CacheResponse(Hour),
            pipeline: app => app.Use((context, next) =>
            {
                context.User.AddIdentity(new System.Security.Principal.GenericIdentity(context.Request.Headers["X-Proxy-User"].ToString()));
                return next(context);
            }).UsePenstock());

        (await site.GetAsync("/", "X-Proxy-User: ann")).Is(200, "ann");
        (await site.GetAsync("/", "X-Proxy-User: bob")).Is(200, "bob");
        (await site.GetAsync("/")).Is(200, "");
    }

    public static async Task ARedirectToTheSamePageIsNotStored()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/{name}", (HttpRequest request) =>
            Results.Redirect($"https://{request.Host}/new", permanent: true)).CacheResponse(Hour));

        (await site.GetAsync("/old")).Is(301).Has("Cache-Status", "Penstock; fwd=miss; stored");
        (await site.GetAsync("/new")).Is(301).Has("Cache-Status", "Penstock; fwd=miss");
    }

    public static async Task HitsAnswerRangesHeadAndConditions()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app => app.MapMethods("/", ["GET", "HEAD"], () => $"page {runs.Next()}").CacheResponse(Hour));

        var tag = (await site.GetAsync("/")).Is(200, "page 1")["ETag"];
        (await site.GetAsync("/", "Range: bytes=1-3")).Is(206, "age").Has("Content-Range", "bytes 1-3/6");
        (await site.GetAsync("/", "Range: bytes=9-")).Is(416);
        (await site.GetAsync("/", $"If-None-Match: \"x,y\", {tag}")).Is(304, "").Has("Content-Type", null).Has("ETag", tag);
        (await site.SendAsync("HEAD", "/", null)).Is(200, "").Has("Content-Length", "6");
        Equal(1, runs.Count);
    }

    public static async Task TheHandlersOwnValidatorRevalidates()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", () =>
            Results.Bytes("page"u8.ToArray(), "text/plain", entityTag: new("\"v1\""))).CacheResponse(Instant));

        (await site.GetAsync("/", "If-None-Match: \"v1\"")).Is(304).Has("Cache-Status", "Penstock; fwd=miss; stored");
        await Eventually(async () => (await site.GetAsync("/")).Is(200, "page")["Cache-Status"] == "Penstock; fwd=stale; fwd-status=304; stored");
    }

    public static async Task EveryKindOfPurgeReachesThePage()
    {
        var (runs, tag) = (new Runs(), Unique());
        await using var site = await Site.StartAsync(app =>
        {
            var group = app.MapGroup("/pages").CacheResponse(Hour);
            group.MapPost("/", () => Results.Created("/pages/a?q=%2F", null));
            group.MapPut("/{id}", string () => throw new InvalidOperationException("after the commit"));
            group.MapGet("/live", () => runs.Next()).DisableCache();
            group.MapGet("/{id}", (HttpContext context) =>
            {
                context.AddCacheTags(tag);
                return runs.Next();
            });
        });
        var cache = site.Services.GetRequiredService<PenstockCache>();
        const string Path = "/pages/a?q=%2F";

        Func<Task>[] purges =
        [
            () => Task.CompletedTask,
            () => cache.RemoveByTagAsync(tag).AsTask(),
            () => cache.RemoveByUrlAsync(site.Url + Path).AsTask(),
            () => site.SendAsync("POST", "/pages", null),
            () => site.SendAsync("PUT", Path, null),
        ];
        for (var i = 0; i < purges.Length; i++)
        {
            await purges[i]();
            (await site.GetAsync(Path)).Is(200, $"{i + 1}");
            (await site.GetAsync(Path)).Is(200, $"{i + 1}");
        }
        (await site.GetAsync("/pages/live")).Has("Cache-Status", null);
        await Throws<ArgumentException>(() => cache.RemoveByUrlAsync("/pages/a").AsTask());
    }

    public static async Task AFailedWriteSparesTheCopyThatCoversTheOutage()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app =>
        {
            var group = app.MapGroup("/").CacheResponse(Hour, options => options.StaleIfError = Hour);
            group.MapGet("/", () => runs.Next());
            group.MapPut("/", string () => throw new InvalidOperationException("no database"));
            group.MapPost("/", () => Results.StatusCode(502));
        });

        (await site.GetAsync("/")).Is(200, "1");
        (await site.SendAsync("PUT", "/", null)).Is(500);
        (await site.SendAsync("POST", "/", null)).Is(502);
        (await site.GetAsync("/")).Is(200, "1");
    }

    public static async Task AUrlIsPurgedHoweverItIsSpelt()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/{id}", Unique).CacheResponse(Hour));
        var cache = site.Services.GetRequiredService<PenstockCache>();
        foreach (var (asked, purged) in new[] { ("/auth0%7c123", "/auth0|123"), ("/caf%C3%A9%20%5E%7B%7D", "/café ^{}"), ("/a?q=b+c", "/a?q=b c") })
        {
            await site.GetAsync(asked);
            await cache.RemoveByUrlAsync(site.Url + purged);
            (await site.GetAsync(asked)).Has("Cache-Status", "Penstock; fwd=miss; stored");
        }
        Contains("tag", (await Throws<ArgumentException>(() => cache.RemoveByUrlAsync(site.Url + "/img/*").AsTask())).Message);
    }

    public static async Task AnInvalidationInAnOutageLandsAfterIt()
    {
        using var relay = new Relay();
        var tag = Unique();
        await using var site = await Site.StartAsync(
            app => app.MapMethods("/{id}", ["GET", "PUT"], (string id, HttpContext context) =>
            {
                context.AddCacheTags(tag + id);
                return Unique();
            }).CacheResponse(Hour),
            server: relay.Address);
        await Times(2, i => site.GetAsync($"/{i}"));

        relay.Cut();
        (await site.SendAsync("PUT", "/0", null)).Is(200);
        await Fails(PenstockError.Unavailable, () => site.Services.GetRequiredService<PenstockCache>().RemoveByTagAsync(tag + 1).AsTask());
        relay.Restore();
        await Eventually(async () => (await site.GetAsync("/0"))["Cache-Status"] == "Penstock; fwd=miss; stored");
        await Eventually(async () => (await site.GetAsync("/1"))["Cache-Status"] == "Penstock; fwd=miss; stored");
    }

    public static async Task NothingOldIsServedUntilAnInvalidationHasLanded()
    {
        foreach (var write in new[] { "/tenant", "/group", "/tag" })
        {
            using var relay = new Relay();
            var (time, tag, price) = (new ManualTime(), Unique(), 1); // the clock keeps the retry from landing
            await using var site = await Site.StartAsync(
                app =>
                {
                    app.MapGet("/tenant", (HttpResponse response) =>
                    {
                        response.Headers["Cache-Groups"] = tag;
                        return price;
                    }).CacheResponse(Hour, options => (options.PerTenant, options.Tags) = (true, [tag]));
                    app.MapGet("/value", (PenstockCache cache) => cache.GetOrCreateAsync(tag, _ => ValueTask.FromResult(price), tags: [tag]));
                    app.MapGet("/output", () => price).CacheOutput(policy => policy.Expire(Hour).Tag(tag));
                    app.MapPut("/tenant", () => "").CacheResponse(Hour, options => options.PerTenant = true);
                    app.MapPut("/group", (HttpResponse response) => response.Headers.Append("Cache-Group-Invalidation", tag));
                    app.MapPut("/tag", (PenstockCache cache) => Fails(PenstockError.Unavailable, () => cache.RemoveByTagAsync(tag).AsTask()));
                },
                penstock => penstock.AddOutputCacheStore().Services.AddOutputCache()
                    .AddSingleton<TimeProvider>(time).Configure<PenstockClientOptions>(options => options.BreakerThreshold = int.MaxValue),
                relay.Address,
                app => app.UsePenstock().UseOutputCache());
            (await site.GetAsync("/tenant")).Is(200, "1");
            await Eventually(async () => (await site.GetAsync("/output")).Is(200, "1")["Age"] is not null);
            (await site.GetAsync("/value")).Is(200, "1");

            relay.Cut();
            price = 2;
            (await site.SendAsync("PUT", write, null)).Is(200);
            (await site.GetAsync("/tenant")).Is(200, "2");
            relay.Restore();
            (await site.GetAsync("/tenant")).Is(200, "2");
            if (write == "/tag")
            {
                (await site.GetAsync("/value")).Is(200, "2");
                (await site.GetAsync("/output")).Is(200, "2");
            }
            await Eventually(async () => (await site.GetAsync("/tenant"))["Cache-Status"]!.Contains("; hit", StringComparison.Ordinal) || Tick(time));
        }
    }

    public static async Task AnEchoedHeaderReachesOnlyThoseWhoSentIt()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", (HttpContext context) =>
            (context.Response.Headers["X-Device"] = context.Request.Headers["X-Device"]).ToString()).CacheResponse(Hour));

        (await site.GetAsync("/", "X-Device: 1")).Is(200, "1");
        (await site.GetAsync("/", "X-Device: 2")).Is(200, "2").Has("X-Device", "2");
    }

    public static async Task AStatusCodePageFillsEveryCopyOfAnEmptyAnswer()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", () => Results.NotFound()).CacheResponse(Hour),
            pipeline: app => app.UseStatusCodePages("text/plain", "no page: {0}").UsePenstock());

        (await site.GetAsync("/")).Is(404, "no page: 404").Has("Cache-Status", "Penstock; fwd=miss; stored");
        Contains("; hit", (await site.GetAsync("/")).Is(404, "no page: 404")["Cache-Status"]);
    }

    public static async Task ABodyTooLargeToStoreArrivesWhole()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", (HttpResponse response, bool flush) =>
        {
            System.Text.EncodingExtensions.GetBytes(System.Text.Encoding.UTF8, new string('x', 200_000), response.BodyWriter);
            return flush ? response.WriteAsync("y") : Task.CompletedTask;
        }).CacheResponse(Hour, options => options.MaxResponseSize = 1000));

        Equal(200_001, (await site.GetAsync("/?flush=true")).Body.Length);
        Equal(200_000, (await site.GetAsync("/?flush=false")).Has("Cache-Status", "Penstock; fwd=miss").Body.Length);
    }

    public static async Task AnEventStreamFlowsAndEndsWithItsClient()
    {
        var ended = Signal();
        await using var site = await Site.StartAsync(app => app.MapGet("/", async (HttpContext context) =>
        {
            context.Response.ContentType = "text/event-stream";
            await context.Response.WriteAsync("data: 1\n\n");
            await Task.Delay(Timeout.Infinite, context.RequestAborted).ContinueWith(_ => ended.SetResult(), TaskScheduler.Default);
        }).CacheResponse(Hour));

        using (var response = await site.OpenAsync("GET", "/", null, []))
        {
            using var events = new StreamReader(await response.Content.ReadAsStreamAsync());
            Equal("data: 1", await events.ReadLineAsync());
        }
        await ended.Task;
    }
}

/// <summary>A scoped service that knows when its scope has ended.</summary>
internal sealed class Scoped : IDisposable
{
    public bool Disposed { get; private set; }

    public void Dispose() => Disposed = true;
}
