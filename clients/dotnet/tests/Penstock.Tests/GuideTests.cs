using System.Security.Claims;

namespace Penstock.Tests;

/// <summary>Holds the C# examples of the README and the .NET guide, word for word.</summary>
internal static class GuideTests
{
    public static async Task OneLineForEachJob()
    {
        var (builder, address, tenant, runs) = (Site.NewBuilder(), Server, Unique(), new Runs());
        int CreateOrder() => runs.Next();
        int ListCatalog() => runs.Next();
        static string Search() => "found";
        builder.Services.AddPenstock(options => Patient(options, address))
            .AddLimits(limits => limits.Defaults.Timeout = Patience)
            .AddIdempotency(options => options.Timeout = Patience)
            .AddResponseCache(options => options.Timeout = Patience);

        builder.Services.AddPenstock(address)
            .Identify(context => (context.User.FindFirstValue("tenant"), context.User.FindFirstValue(ClaimTypes.NameIdentifier)));

        var app = builder.Build();
        app.UsePenstock();
        app.MapPost("/orders", CreateOrder).RequireIdempotency();
        app.MapGet("/search", Search).RequireLimit("api");
        app.MapGet("/catalog", ListCatalog).CacheResponse(TimeSpan.FromSeconds(30));

        await using var site = new Site(app, tenant);
        await app.StartAsync();
        (await site.PostAsync("/orders", tenant)).Is(200, "1");
        (await site.PostAsync("/orders", tenant)).Is(200, "1");
        (await site.GetAsync("/catalog?" + tenant)).Is(200, "2");
        (await site.GetAsync("/catalog?" + tenant)).Is(200, "2");
        (await site.GetAsync("/search")).Has("RateLimit-Policy", "\"hourly\";q=3;w=3600");
    }

    public static async Task AHandlerRecoversFromAnUnknownOutcome()
    {
        var payments = new List<string>();
        Task<bool> AlreadyPaidAsync(ClaimsPrincipal _, string key) => Task.FromResult(payments.Contains(key));
        Task InsertPaymentAsync(ClaimsPrincipal _, string key)
        {
            payments.Add(key);
            throw new InvalidOperationException("died after the commit");
        }
        await using var site = await Site.StartAsync(app =>
        {
            app.MapPost("/payments", async (HttpContext context) =>
            {
                var claim = context.GetIdempotency()!;
                if (claim.Attempt == 1 || !await AlreadyPaidAsync(context.User, claim.Key))
                {
                    await InsertPaymentAsync(context.User, claim.Key); // under a unique index
                }
                return Results.Created();
            }).RequireIdempotency(options =>
            {
                options.Required = true;
                options.OnUnknown = OnUnknown.Retry;
            });
        });

        (await site.PostAsync("/payments", "pay-42")).Is(500);
        (await site.PostAsync("/payments", "pay-42")).Is(201);
        Equal("pay-42", payments.Single());
    }

    public static async Task AMessageIsHandledOnce()
    {
        using var client = Connect();
        var (id, sent) = (Unique(), new Runs());
        Task SendAsync(string _, CancellationToken cancel) => Task.Run(sent.Next, cancel);

        for (var delivery = 0; delivery < 2; delivery++)
        {
            var state = await client.RunOnceAsync($"mail:{id}", (attempt, cancel) => SendAsync(id, cancel));
            var acknowledge = state is ClaimState.Acquired or ClaimState.Completed;
            True(acknowledge);
        }
        Equal(1, sent.Count);
    }

    public static async Task InlineLimitsNeedNoPolicy()
    {
        static string Export() => "done";
        await using var site = await Site.StartAsync(app =>
        {
            app.MapPost("/exports", Export).RequireLimit("exports",
                Limit.Concurrency("running", 2),
                Limit.FixedWindow("daily", 100, CalendarPeriod.Day) with { Per = LimitScope.Caller });
        });

        Contains("\"daily\";r=99;", (await site.SendAsync("POST", "/exports", null)).Is(200)["RateLimit"]);
    }

    public static async Task AWriteRemovesATaggedPage()
    {
        var (path, version) = ("/products/" + Unique(), new Runs());
        int LoadProduct(string _) => version.Next();
        void SaveProduct(string _) => version.Next();
        await using var site = await Site.StartAsync(app =>
        {
            app.MapGet("/products/{id}", (string id, HttpContext context) =>
            {
                context.AddCacheTags($"product:{id}");
                return LoadProduct(id);
            }).CacheResponse(TimeSpan.FromMinutes(5));

            app.MapPut("/products/{id}", async (string id, PenstockCache cache) =>
            {
                SaveProduct(id);
                await cache.RemoveByTagAsync($"product:{id}"); // or RemoveByUrlAsync
            });
        });

        (await site.GetAsync(path)).Is(200, "1");
        (await site.GetAsync(path)).Is(200, "1");
        (await site.SendAsync("PUT", path, null)).Is(200);
        (await site.GetAsync(path)).Is(200, "3");
    }
}
