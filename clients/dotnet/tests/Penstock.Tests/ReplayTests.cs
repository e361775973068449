using System.Security.Claims;

namespace Penstock.Tests;

/// <summary>Who gets a replay, and that it is the first answer whatever middleware stands outside.</summary>
internal static class ReplayTests
{
    public static async Task UsersOfOneApiKeyAreToldApartByTheirIds()
    {
        await using var site = await StartWithUsersAsync();
        Task<Answer> Post(string id, string cookies) => site.PostAsync("/", "1", "{}", "X-Api-Key: app", "X-Who: " + id, "Cookie: " + cookies);

        var first = (await Post("7", "auth=a")).Is(200);
        (await Post("8", "auth=a")).IsProblem(Problem.OtherCredentials);
        (await Post("", "auth=a")).IsProblem(Problem.OtherCredentials);
        (await Post("7", "auth=renewed; _ga=1")).Is(200, first.Body);
    }

    public static async Task WithoutAUserSecretsAndSessionCookiesCount()
    {
        await using var site = await StartWithUsersAsync();
        Task<Answer> Post(string key, string cookies) => site.PostAsync("/", "1", "{}", "Api-Key: " + key, "Cookie: " + cookies);

        var first = (await Post("app", "s=a")).Is(200);
        (await Post("app", "s=b")).IsProblem(Problem.OtherCredentials);
        (await Post("other", "s=a")).IsProblem(Problem.OtherCredentials);
        (await Post("app", "_ga=1; s=a")).Is(200, first.Body);
    }

    public static async Task RecordsOfTheFirstReleaseAndOfGoReplay()
    {
        await using var site = await StartWithUsersAsync();
        using var client = Connect();
        var (credentials, bearer) = (new Credentials([]), new HeaderDictionary { ["Authorization"] = "Bearer a" });
        using var user = new Digest().Add("penstock-credentials-1").Add(":user").Add(ClaimsIdentity.DefaultIssuer).Add("sub").Add("7");
        foreach (var (digest, header) in new[]
        {
            (credentials.DigestV1(bearer, default), "Authorization: Bearer a"),
            (credentials.Digest(bearer, default, []), "Authorization: Bearer a"),
            (user.ToHex(), "Accept: */*"),
        })
        {
            var key = Unique();
            var record = $"penstock:idem:{site.Tenant}::{key}";
            var claim = await client.BeginAsync(record, new IdempotencyRequest { Credential = digest });
            await client.CompleteAsync(record, claim.Token, new StoredResponse(201, new HeaderDictionary(), "paid"u8.ToArray()).Encode());

            (await site.PostAsync("/", key, "{}", header, "X-Who: 7")).Is(201, "paid").Has("Content-Type", null);
            (await site.PostAsync("/", key, "{}", "Authorization: Bearer b", "X-Who: 7")).IsProblem(Problem.OtherCredentials);
        }
    }

    public static async Task AStatusCodePageFillsEveryReplayOrNone()
    {
        foreach (var reExecute in new[] { false, true })
        {
            await using var site = await Site.StartAsync(
                pipeline: app => (reExecute ? app.UseStatusCodePagesWithReExecute("/page") : app.UseStatusCodePages("text/plain", "page")).UsePenstock(),
                map: app =>
                {
                    var all = app.MapGroup("").RequireIdempotency();
                    all.Map("/page", () => "page");
                    all.MapPost("/{how}", async (string how, HttpResponse response) =>
                    {
                        response.StatusCode = 409;
                        response.ContentLength = how == "declared" ? 0 : null;
                        response.HttpContext.Features.Get<Microsoft.AspNetCore.Diagnostics.IStatusCodePagesFeature>()!.Enabled = how != "disabled";
                        await (how == "flushed" ? response.Body.FlushAsync() : Task.CompletedTask);
                    });
                });

            foreach (var (how, body) in new[] { ("bare", "page"), ("declared", ""), ("disabled", ""), ("flushed", "") })
            {
                (await site.PostAsync("/" + how, how)).Is(409, body);
                (await site.PostAsync("/" + how, how)).Is(409, body).Has("Idempotent-Replayed", "true");
            }
        }
    }

    public static async Task AnExceptionThatBecomesA4xxIsReplayed()
    {
        static Task Explain(HttpContext context) =>
            Results.Text(Unique(), "text/x-reason", statusCode: int.Parse(context.Request.Query["status"]!, provider: null)).ExecuteAsync(context);
        var handlers = new Func<WebApplication, IApplicationBuilder>[]
        {
            app => app.UseExceptionHandler(errors => errors.Run(Explain)),
            app => app.UseExceptionHandler("/error"),
            app => app.UseResponseCompression().UseExceptionHandler("/error"),
            app => app.Use(async (context, next) =>
            {
                try
                {
                    await next(context);
                }
                catch (InvalidDataException)
                {
                    await Explain(context);
                }
            }),
        };
        foreach (var useHandler in handlers)
        {
            await using var site = await Site.StartAsync(
                app =>
                {
                    app.Map("/error", Explain);
                    app.MapPost("/", string () => throw new InvalidDataException("declined")).RequireIdempotency();
                },
                penstock => penstock.Services.AddResponseCompression(),
                pipeline: app => useHandler(app).UseResponseCompression().UsePenstock());
            Task<Answer> Post(int status) => site.PostAsync($"/?status={status}", $"{status}", "{}", "Accept-Encoding: gzip");

            foreach (var status in new[] { 402, 404 })
            {
                var first = (await Post(status)).Is(status);
                Equal(32, first.Body.Length);
                (await Post(status)).Is(status, first.Body).Has("Content-Type", first["Content-Type"]).Has("Idempotent-Replayed", "true");
            }
            foreach (var status in new[] { 408, 429, 500 })
            {
                Equal(32, (await Post(status)).Is(status).Body.Length);
                (await Post(status)).IsProblem(Problem.OutcomeUnknown);
            }
        }
    }

    public static async Task NoHeaderOfTheFirstRequestReachesAnother()
    {
        await using var site = await Site.StartAsync(app => app.MapPost("/", (HttpContext context) =>
        {
            var (asked, headers) = (context.Request.Headers, context.Response.Headers);
            (headers.AccessControlAllowOrigin, headers["X-Tab"], headers["X-Request-Id"], headers.Location) = (asked.Origin, asked["X-Tab"], Unique(), "/1");
            return asked.AcceptEncoding.ToString();
        }).RequireIdempotency());

        (await site.PostAsync("/", "\"a\";v=1", "{}", "Origin: https://a.test", "X-Tab: 1", "Accept-Encoding: br, gzip")).Is(200, "gzip").Has("Penstock-Echoed", null);
        (await site.PostAsync("/", "a", "{}", "Origin: https://a.test", "X-Tab: 1")).Is(200, "gzip")
            .Has("Access-Control-Allow-Origin", "https://a.test").Has("X-Tab", "1").Has("X-Request-Id", null);
        (await site.PostAsync("/", "a", "{}", "Origin: https://b.test", "X-Tab: 2")).Is(200, "gzip")
            .Has("Access-Control-Allow-Origin", null).Has("X-Tab", null).Has("Location", "/1").Has("Penstock-Echoed", null);
    }

    public static async Task ATimeoutOrABadGatewayIsAnUnknownOutcomeThatShowsItsRequest()
    {
        await using var site = await Site.StartAsync(app => app.MapPost("/pay", (int statusCode) => Results.StatusCode(statusCode)).RequireIdempotency());
        using var client = Connect();

        foreach (var status in new[] { 408, 502, 504 })
        {
            (await site.PostAsync($"/pay?statusCode={status}", $"{status}")).Is(status);
            (await site.PostAsync($"/pay?statusCode={status}", $"{status}")).IsProblem(Problem.OutcomeUnknown);
            var record = await client.InspectAsync($"penstock:idem:{site.Tenant}::{status}");
            Equal((ClaimState.Unknown, "POST", "/pay"), (record.State, record.Method, record.Path));
        }
    }

    public static async Task ARetryWhoseQuotaIsSpentGetsTheReplayAndNothingElse()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app =>
        {
            var limited = app.MapGroup("").RequireLimit("quota", Limit.TokenBucket("month", 1, TimeSpan.FromDays(30)));
            limited.MapPost("/pay", runs.Next).RequireIdempotency();
            limited.MapPost("/plain", runs.Next);
        });
        using var client = Connect();
        async Task<long> Life() => (await client.ExecuteAsync("TTL", [$"penstock:idem:{site.Tenant}::1"])).AsInt64();

        (await site.PostAsync("/pay", "1")).Is(200, "1");
        True(await Life() > TimeSpan.FromDays(30).TotalSeconds);
        (await site.PostAsync("/pay", "1")).Is(200, "1").Has("Idempotent-Replayed", "true").Has("Retry-After", null);
        (await site.PostAsync("/pay", "2")).IsProblem(Problem.LimitExceeded);
        (await site.PostAsync("/plain", "1")).IsProblem(Problem.LimitExceeded);
        (await site.PostAsync("/pay", "1", "[]")).IsProblem(Problem.LimitExceeded);
        var refusal = (await site.PostAsync("/pay", "1", "{}", "Authorization: Bearer renewed")).IsProblem(Problem.LimitExceeded);
        Equal(1, runs.Count);

        True(await Life() > long.Parse(refusal["Retry-After"]!, provider: null));
        Equal(ClaimState.Unclaimed, (await client.InspectAsync($"penstock:idem:{site.Tenant}::2")).State);
    }

    // Every user has the same name.
    private static Task<Site> StartWithUsersAsync() => Site.StartAsync(
        app => app.MapPost("/", Unique).RequireIdempotency(options => options.NoFingerprint = true),
        pipeline: app => app.Use((context, next) =>
        {
            if (context.Request.Headers["X-Who"] is [{ Length: > 0 } id])
            {
                context.User = new ClaimsPrincipal(new ClaimsIdentity([new(ClaimTypes.Name, "JohnSmith"), new("sub", id)], "test"));
            }
            return next(context);
        }).UsePenstock());
}
