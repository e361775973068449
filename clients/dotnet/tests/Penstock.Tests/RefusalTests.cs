using Microsoft.AspNetCore.Authentication;
using Microsoft.AspNetCore.DataProtection;

namespace Penstock.Tests;

/// <summary>An authentication scheme may send a browser anything in place of a 401 or 403.</summary>
internal static class RefusalTests
{
    private static readonly (string How, int Status)[] Refused =
        [("challenge", 302), ("forbid", 302), ("oauth", 302), ("elsewhere", 302), ("form", 200), ("hidden", 404)];

    public static async Task ARefusalFreesTheKey()
    {
        var allowed = false;
        IResult Pay(string how) => allowed ? Results.Text("paid") : Refuse(how);
        await using var site = await Site.StartAsync(
            app =>
            {
                app.MapPost("/final/{how}", Pay).RequireIdempotency();
                app.MapPost("/success/{how}", Pay).RequireIdempotency(options => options.ShouldStore = IdempotencyOptions.StoreSuccess);
            },
            AddSchemes);

        foreach (var (how, status) in Refused)
        {
            foreach (var path in new[] { "/final/" + how, "/success/" + how })
            {
                allowed = false;
                (await site.PostAsync(path, path)).Is(status);
                allowed = true;
                (await site.PostAsync(path, path)).Is(200, "paid");
            }
        }
    }

    public static async Task AnAnswerThatReplacesARefusalIsStored()
    {
        await using var site = await Site.StartAsync(
            app => app.MapPost("/", async (HttpContext context, [FromKeyedServices("receipt")] string receipt) =>
            {
                await context.ForbidAsync("Cookies");
                return Results.Text(receipt, statusCode: 201);
            }).RequireIdempotency(),
            penstock =>
            {
                AddSchemes(penstock);
                penstock.Services.AddKeyedScoped("receipt", (_, _) => Unique());
            });

        var first = (await site.PostAsync("/", "a")).Is(201);
        (await site.PostAsync("/", "a")).Is(201, first.Body);
    }

    public static async Task ARefusalRollsBackAndTheHandlersOwnRedirectCommits()
    {
        await using var bank = await Bank.OpenAsync();
        await using var site = await bank.StartAsync(
            _ => throw new InvalidOperationException(),
            before: app => app.MapPost("/{how}", async (HttpContext context, string how) =>
            {
                await Bank.PayAsync(context);
                return Refuse(how);
            }).RequireIdempotency(),
            services: AddSchemes);

        foreach (var (how, status) in Refused.Append(("own", 302)))
        {
            (await site.PostAsync("/" + how, how)).Is(status);
            Equal(how == "own", (await site.PostAsync("/" + how, how)).Is(status).IsReplay, how);
            await bank.HasPaymentsAsync(how == "own" ? 1 : 0);
        }
    }

    public static async Task ARefusalCountsAsAFailedAttempt()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/{how}", Refuse)
                .RequireLimit(Unique(), options => (options.Limits, options.CountStatuses) = ([Daily("failures", Refused.Length)], [401, 403])),
            AddSchemes);

        foreach (var (how, status) in Refused.Prepend(("own", 302)))
        {
            (await site.GetAsync("/" + how)).Is(status);
        }
        (await site.GetAsync("/challenge")).IsProblem(Problem.LimitExceeded);
    }

    private static IResult Refuse(string how) => how switch
    {
        "challenge" => Results.Challenge(null, ["Cookies"]),
        "forbid" => Results.Forbid(null, ["Cookies"]),
        "elsewhere" => Results.Challenge(new() { RedirectUri = "/basket" }, ["Cookies"]),
        "oauth" => Results.Challenge(null, ["oauth"]),
        "form" => Results.Challenge(null, ["custom"]),
        "hidden" => Results.Forbid(null, ["custom"]),
        _ => Results.Redirect("/Account/Login?ReturnUrl=%2Fown"),
    };

    private static void AddSchemes(PenstockBuilder penstock) => penstock.Services.AddAuthentication()
        .AddCookie()
        .AddCookie("custom", options =>
        {
            // OpenID Connect can challenge with a page that posts itself.
            options.Events.OnRedirectToLogin = redirect => redirect.Response.WriteAsync("<form>");
            options.Events.OnRedirectToAccessDenied = redirect => Results.NotFound().ExecuteAsync(redirect.HttpContext);
        })
        .AddOAuth("oauth", options =>
        {
            (options.ClientId, options.ClientSecret, options.CallbackPath, options.SignInScheme) = ("id", "secret", "/signed-in", "Cookies");
            (options.AuthorizationEndpoint, options.TokenEndpoint) = ("https://id.test/authorize", "https://id.test/token");
        })
        .Services.AddDataProtection().UseEphemeralDataProtectionProvider();
}
