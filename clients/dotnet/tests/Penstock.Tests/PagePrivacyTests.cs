using System.Globalization;
using Microsoft.AspNetCore.Antiforgery;
using Microsoft.AspNetCore.Authorization;
using Microsoft.AspNetCore.DataProtection;
using Microsoft.AspNetCore.HttpOverrides;
using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.Filters;

namespace Penstock.Tests;

/// <summary>No client gets a page that was made for another, with the framework's usual middleware in the pipeline.</summary>
internal static class PagePrivacyTests
{
    private const string Stored = "Penstock; fwd=miss; stored";

    public static async Task UsersShareOnlyWhatTheEndpointAsksFor()
    {
        await using var site = await StartMvcAsync();
        Task<Answer> Get(string path, string who, string tenant = "a") =>
            site.GetAsync("/pages/" + path, "X-Who: " + who, "X-Caller: " + who, $"X-Tenant: {site.Tenant}{tenant}");

        foreach (var (path, forBob) in new[] { ("public", "bob"), ("caller", "bob"), ("tenant", "ann") })
        {
            (await Get(path, "ann")).Is(200, "ann").Has("Cache-Control", "private, max-age=60");
            (await Get(path, "bob")).Is(200, forBob).Has("Cache-Control", "private, max-age=60");
            (await Get(path, "eve", "b")).Is(200, "eve");
            Contains(path == "public" ? "fwd=bypass" : "; hit", (await Get(path, "ann"))["Cache-Status"]);
            (await site.GetAsync("/pages/" + path)).Is(401);
        }
    }

    public static async Task AnEndpointThatRequiresAuthorizationSharesNothing()
    {
        var policy = new AuthorizationPolicyBuilder().RequireAssertion(_ => true).Build();
        await using var site = await Site.StartAsync(
            app =>
            {
                app.MapGet("/fallback", Unique).CacheResponse(Hour);
                app.MapGet("/policy", Unique).CacheResponse(Hour).RequireAuthorization(policy);
                app.MapGet("/open", Unique).CacheResponse(Hour).AllowAnonymous();
            },
            penstock => HeaderSignIn.AddTo(penstock).AddAuthorizationBuilder().SetFallbackPolicy(policy));

        (await site.GetAsync("/fallback")).Has("Cache-Status", "Penstock; fwd=bypass");
        (await site.GetAsync("/policy")).Has("Cache-Status", "Penstock; fwd=bypass");
        (await site.GetAsync("/open")).Has("Cache-Status", Stored);
    }

    public static async Task AHitNeverSkipsAFilterThatChecksTheClient()
    {
        await using var site = await StartMvcAsync();
        foreach (var (path, header) in new[] { ("filter", "X-Staff: yes"), ("filter-tenant", "X-Staff: yes"), ("key", "Api-Key: k") })
        {
            (await site.GetAsync("/pages/" + path, header)).Is(200, "secret");
            (await site.GetAsync("/pages/" + path)).Is(401);
        }
    }

    public static async Task APublicPageVariesByTheCredentialsThatItsHandlerReads()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/{header}", (string header, HttpContext context) =>
            {
                context.Response.Headers.CacheControl = "public";
                return "for " + context.Request.Headers[header];
            }).CacheResponse(Hour),
            penstock => penstock.Configure(options => options.CredentialHeaders.Add("X-Pass")));
        foreach (var header in new[] { "Api-Key", "Authorization", "X-Pass" })
        {
            (await site.GetAsync("/" + header, header + ": a")).Is(200, "for a").Has("Vary", header);
            (await site.GetAsync("/" + header)).Is(200, "for ");
            (await site.GetAsync("/" + header, header + ": b")).Is(200, "for b");
            Contains("hit", (await site.GetAsync("/" + header, header + ": a", "X-Auth-Token: unread")).Is(200, "for a")["Cache-Status"]!);
        }
    }

    public static async Task APageIsNotSharedBecauseMvcCallsItPublic()
    {
        await using var site = await StartMvcAsync(app => app.Use((context, next) =>
        {
            // A sign-in of the application's own, which leaves HttpContext.User alone.
            context.Items["who"] = context.Request.Headers["Api-Key"].FirstOrDefault() ?? context.Request.Cookies["who"] ?? "nobody";
            return next(context);
        }).UsePenstock());

        foreach (var credential in new[] { "Api-Key: ", "Cookie: who=" })
        {
            var path = "/pages/own?" + Unique();
            (await site.GetAsync(path, credential + "ann")).Is(200, "ann");
            (await site.GetAsync(path, credential + "bob")).Is(200, "bob");
            (await site.GetAsync(path)).Is(200, "nobody").Has("Cache-Status", Stored);
        }
    }

    public static async Task VaryLeavesAsOneLine()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", (HttpContext context) => "for " + context.Request.Headers["Api-Key"]).CacheResponse(Hour),
            penstock => penstock.Services.AddResponseCompression(),
            pipeline: app => app.UseResponseCompression().UsePenstock());
        for (var i = 0; i < 2; i++)
        {
            using var answer = await site.OpenAsync("GET", "/", null, ["Accept-Encoding: gzip"]);
            Equal("Api-Key, Accept-Encoding", answer.Headers.NonValidated["Vary"].Single());
        }
    }

    public static async Task AnAnonymousPageStaysPrivateWhereCallersGetTheirOwn()
    {
        await using var site = await Site.StartAsync(
            app =>
            {
                static void Public(HttpResponse response) => response.Headers.CacheControl = "public, max-age=60";
                app.MapGet("/caller", Public).CacheResponse(options => options.PerCaller = true);
                app.MapGet("/tenant", Public).CacheResponse(options => options.PerTenant = true);
            },
            penstock => penstock.Identify(_ => default));
        (await site.GetAsync("/caller")).Has("Cache-Control", "private, max-age=60");
        (await site.GetAsync("/tenant")).Has("Cache-Control", "private, max-age=60");
    }

    public static async Task AUserWhoIsSignedInBehindTheCacheKeepsTheirPage()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", (HttpContext context) => context.User.Identities.Last().Name).CacheResponse(Hour),
            pipeline: app => app.UsePenstock().Use((context, next) =>
            {
                context.User.AddIdentity(new System.Security.Principal.GenericIdentity(context.Request.Headers["X-Who"].ToString()));
                return next(context);
            }));

        (await site.GetAsync("/", "X-Who: ann")).Is(200, "ann");
        (await site.GetAsync("/", "X-Who: bob")).Is(200, "bob");
        (await site.GetAsync("/?other", "X-Who: bob")).Has("Cache-Control", "private");
    }

    public static async Task SessionsAndAntiforgeryTokensStayWithTheirVisitor()
    {
        foreach (var pipeline in new Action<WebApplication>[] { app => app.UseSession().UsePenstock(), app => app.UsePenstock().UseSession() })
        {
            await using var site = await Site.StartAsync(
                app =>
                {
                    app.MapGet("/form", (HttpContext context, IAntiforgery tokens) => tokens.GetAndStoreTokens(context).RequestToken).CacheResponse(Hour);
                    app.MapGet("/start", (HttpContext context) =>
                    {
                        context.Session.SetString("cart", Unique());
                        return context.Session.GetString("cart");
                    }).CacheResponse(Hour);
                    app.MapGet("/cart", (HttpContext context) =>
                    {
                        context.Response.Headers.CacheControl = "public";
                        return context.Session.GetString("cart") ?? "empty";
                    }).CacheResponse(Hour);
                },
                penstock => penstock.AddDistributedCache().Services.AddSession().AddAntiforgery().AddDataProtection().UseEphemeralDataProtectionProvider(),
                pipeline: pipeline);

            Equal(8, (await Times(8, _ => site.GetAsync("/form"))).DistinctBy(form => form.Is(200).Body).Count());
            var visitors = await Times(8, _ => site.GetAsync("/start"));
            Equal(8, visitors.DistinctBy(visitor => visitor.Body).Count());
            (await site.GetAsync("/cart")).Is(200, "empty");
            foreach (var visitor in visitors)
            {
                (await site.GetAsync("/cart", "Cookie: " + visitor["Set-Cookie"]!.Split(';')[0])).Is(200, visitor.Body);
            }
        }
    }

    public static Task APageOfASessionThatBeginsOutsideIsNeverSharedOrOld() => CheckSessionPageAsync(app => app.UseSession().UsePenstock());

    public static Task APageOfASessionThatBeginsInsideIsNeverSharedOrOld() => CheckSessionPageAsync(app => app.UsePenstock().UseSession());

    public static async Task WhatOuterMiddlewareAddsAtTheLastMomentCounts()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", Unique).CacheResponse(Hour),
            pipeline: app => app.Use(async (context, next) =>
            {
                var (query, response) = (context.Request.Query, context.Response);
                response.OnStarting(() => Task.FromResult(response.Headers[query["name"]!] = query["value"]));
                var (body, buffer) = (response.Body, new MemoryStream());
                response.Body = query["buffer"] == "True" ? buffer : body;
                await next(context);
                await body.WriteAsync(buffer.ToArray());
            }).UsePenstock());

        foreach (var buffer in new[] { false, true })
        {
            foreach (var header in new[] { "Set-Cookie&value=a", "Cache-Control&value=private", "CDN-Cache-Control&value=no-store", "Vary&value=X-N" })
            {
                Equal(8, (await Times(8, i => site.GetAsync($"/?buffer={buffer}&name={header}", $"X-N: {i}"))).DistinctBy(a => a.Is(200).Body).Count());
            }
            var harmless = $"/?buffer={buffer}&name=X-Frame-Options&value=DENY";
            var first = (await site.GetAsync(harmless)).Has("Cache-Status", Stored);
            (await site.GetAsync(harmless)).Is(200, first.Body);
        }
    }

    public static async Task ABackgroundRefreshPassesThroughOuterMiddleware()
    {
        var (runs, refreshed) = (new Runs(), Signal());
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", (Region region) =>
            {
                region.IsSecret = refreshed.Task.IsCompleted;
                return $"{region.Name} {(region.IsSecret ? "secret" : runs.Next() == 1 ? "first" : "refreshed")}";
            }).CacheResponse(TimeSpan.FromMilliseconds(1), options => options.StaleWhileRevalidate = Hour).RequireLimit("p", Limit.TokenBucket("rate", 1, 24 * Hour, burst: 5000)),
            penstock => penstock.Services.AddScoped<Region>(),
            pipeline: app => app.Use((context, next) =>
            {
                var region = context.RequestServices.GetRequiredService<Region>();
                region.Name = "eu";
                context.Response.OnStarting(() => Task.FromResult(context.Response.Headers.CacheControl = region.IsSecret ? "private" : null));
                return next(context);
            }).UsePenstock());

        var answers = new List<Answer>();
        await Eventually(async () =>
        {
            answers.Add(await site.GetAsync("/"));
            if (answers[^1].Body == "eu refreshed")
            {
                refreshed.TrySetResult();
            }
            return answers[^1]["Cache-Status"] == "Penstock; fwd=bypass";
        });
        Equal("eu first,eu refreshed", string.Join(',', answers.SkipLast(1).Select(answer => answer.Body).Distinct()));
        Contains($"r={5000 - answers.Count};", answers[^1]["RateLimit"]); // the refreshes cost nothing
    }

    public static async Task AnEntryBelongsToTheSiteThatTheHandlerIsTold()
    {
        var forwarded = new ForwardedHeadersOptions { ForwardedHeaders = ForwardedHeaders.All };
        Action<WebApplication>[] pipelines =
            [app => app.UseForwardedHeaders(forwarded).UsePenstock(), app => app.UsePenstock().UseForwardedHeaders(forwarded)];
        foreach (var pipeline in pipelines)
        {
            await using var site = await Site.StartAsync(
                app => app.MapGet("/", (HttpRequest request) => $"{request.Scheme}://{request.Host}{request.PathBase}").CacheResponse(Hour),
                pipeline: pipeline);
            var host = Unique();
            Task<Answer> Get(string header) => site.GetAsync("/", $"X-Forwarded-Host: {host}", header);

            (await site.GetAsync("/", "X-Forwarded-Host: two.test")).Is(200, "http://two.test");
            (await Get("X-Forwarded-For: 192.0.2.1")).Is(200, $"http://{host}").Has("Cache-Status", Stored);
            Contains("; hit", (await Get("X-Forwarded-For: 192.0.2.2"))["Cache-Status"]);
            (await Get("X-Forwarded-Proto: https")).Is(200, $"https://{host}");
            (await Get("X-Forwarded-Prefix: /eu")).Is(200, $"http://{host}/eu");
            await site.Services.GetRequiredService<PenstockCache>().RemoveByUrlAsync($"https://{host}/eu/");
            (await Get("X-Forwarded-Prefix: /eu")).Has("Cache-Status", Stored);
        }
    }

    public static async Task EachClientGetsTheFormThatItNegotiates()
    {
        await using var site = await StartMvcAsync();
        foreach (var status in new[] { "; stored", "; hit" })
        {
            foreach (var type in new[] { "application/xml", "application/json" })
            {
                var answer = (await site.GetAsync("/pages/numbers", "Accept: " + type)).Is(200).Has("Content-Type", type + "; charset=utf-8");
                Contains("Accept", answer["Vary"]);
                Contains(status, answer["Cache-Status"]);
            }
        }
    }

    public static async Task EachClientGetsItsCulture()
    {
        CultureInfo[] cultures = [new NamedCulture("en"), new NamedCulture("de")];
        var options = new RequestLocalizationOptions { SupportedCultures = cultures, SupportedUICultures = cultures };
        Action<WebApplication>[] pipelines =
            [app => app.UseRequestLocalization(options).UsePenstock(), app => app.UsePenstock().UseRequestLocalization(options)];
        foreach (var pipeline in pipelines)
        {
            await using var site = await Site.StartAsync(app => app.MapGet("/", () => CultureInfo.CurrentUICulture.Name).CacheResponse(Hour), pipeline: pipeline);
            foreach (var (name, status) in new[] { ("de", "; stored"), ("en", "; stored"), ("de", "; hit") })
            {
                Contains(status, (await site.GetAsync("/", "Accept-Language: " + name)).Is(200, name).Has("Vary", "Accept-Language, Cookie")["Cache-Status"]);
            }
        }
    }

    public static async Task ACultureHasOneEntryAndCachesFurtherOutLearnWhatChoseIt()
    {
        CultureInfo[] cultures = [new NamedCulture("en"), new NamedCulture("de")];
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", () => CultureInfo.CurrentUICulture.Name).CacheResponse(Hour),
            pipeline: app => app.UseRequestLocalization(new RequestLocalizationOptions { SupportedCultures = cultures, SupportedUICultures = cultures }).UsePenstock());

        (await site.GetAsync("/", "Accept-Language: de")).Is(200, "de");
        Contains("; hit", (await site.GetAsync("/", "Accept-Language: de, en;q=0.5")).Is(200, "de")["Cache-Status"]);
        (await site.GetAsync("/")).Is(200).Has("Vary", "Accept-Language, Cookie");
        (await site.GetAsync("/", "Accept-Language: de", "If-Match: *")).Is(200, "de").Has("Vary", "Accept-Language, Cookie");
        (await site.GetAsync("/?culture=de")).Is(200, "de").Has("Vary", null);
    }

    public static async Task AHitHasNoHeaderThatWasMeantForAnotherRequest()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", (HttpContext context) =>
        {
            var headers = context.Response.Headers;
            (headers.AccessControlAllowOrigin, headers["X-Request-Id"], headers["X-RateLimit-Remaining"]) = (context.Request.Headers.Origin, "7", "9");
            return "page";
        }).CacheResponse(Hour));

        (await site.GetAsync("/", "Origin: https://a.test")).Has("X-Request-Id", "7").Has("X-RateLimit-Remaining", "9");
        (await site.GetAsync("/", "Origin: https://a.test")).Has("X-RateLimit-Remaining", null).Has("X-Request-Id", null);
        (await site.GetAsync("/", "Origin: https://b.test")).Has("Access-Control-Allow-Origin", "https://b.test");
    }

    private static async Task CheckSessionPageAsync(Action<WebApplication> pipeline)
    {
        await using var site = await Site.StartAsync(
            app =>
            {
                app.MapGet("/add/{item}", (HttpContext context, string item) => context.Session.SetString("cart", item));
                app.MapGet("/cart", (HttpContext context) =>
                {
                    context.Response.Headers.CacheControl = "public,max-age=3600";
                    return context.Session.GetString("cart");
                }).CacheResponse(Hour, options => options.PassTtl = Hour);
            },
            penstock => penstock.Identify(_ => (null, null)).AddDistributedCache().Services.AddSession().AddDataProtection().UseEphemeralDataProtectionProvider(),
            pipeline: pipeline);

        // The first request fills nothing, and the later ones pass the cache by.
        var cookie = "Cookie: " + (await site.GetAsync("/add/tea"))["Set-Cookie"]!.Split(';')[0];
        foreach (var (item, header) in new[] { ("jam", "Accept: */*"), ("egg", "Accept: */*"), ("ham", "If-Match: *") })
        {
            await site.GetAsync("/add/" + item, cookie);
            (await site.GetAsync("/cart", cookie, header)).Is(200, item).Has("Cache-Control", "private, max-age=3600");
        }
    }

    private static Task<Site> StartMvcAsync(Action<WebApplication>? pipeline = null) => Site.StartAsync(
        app => app.MapControllers(),
        penstock => HeaderSignIn.AddTo(penstock.AddLimits(limits => limits.AddPolicy("mvc", Daily("day", 100))))
            .AddControllers().AddXmlSerializerFormatters().AddApplicationPart(typeof(PagesController).Assembly),
        pipeline: pipeline);

    private sealed class Region
    {
        public string? Name { get; set; }

        public bool IsSecret { get; set; }
    }

    /// <summary>A culture for machines that have only the invariant one.</summary>
    private sealed class NamedCulture(string name) : CultureInfo("")
    {
        public override string Name => name;
    }
}

[Route("pages")]
[CacheResponse(3600)]
public sealed class PagesController : ControllerBase
{
    [HttpGet("public"), Authorize, ResponseCache(Duration = 60)]
    public string? Public() => User.Identity!.Name;

    [HttpGet("caller"), Authorize, ResponseCache(Duration = 60), CacheResponse(60, PerCaller = true)]
    public string? Caller() => User.Identity!.Name;

    [HttpGet("tenant"), Authorize, ResponseCache(Duration = 60), CacheResponse(60, PerTenant = true)]
    public string? Tenant() => User.Identity!.Name;

    [HttpGet("own"), ResponseCache(Duration = 60)]
    public object? Own() => HttpContext.Items["who"];

    [HttpGet("filter"), StaffOnly]
    public IActionResult Filtered() => Content("secret");

    [HttpGet("filter-tenant"), TypeFilter<StaffOnlyAttribute>, CacheResponse(60, PerTenant = true)]
    public IActionResult FilteredForTenant() => Content("secret");

    [HttpGet("key")]
    public IActionResult Keyed() => Request.Headers["Api-Key"] == "k" ? Content("secret") : Unauthorized();

    [HttpGet("numbers")]
    public IActionResult Numbers() => Ok(new List<int> { 1, 2 });
}

[AttributeUsage(AttributeTargets.Method)]
public sealed class StaffOnlyAttribute : Attribute, IAuthorizationFilter
{
    public void OnAuthorization(AuthorizationFilterContext context) =>
        context.Result = context.HttpContext.Request.Headers["X-Staff"] == "yes" ? null : new UnauthorizedResult();
}
