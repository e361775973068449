using System.Security.Claims;
using Microsoft.AspNetCore.Authentication;

namespace Penstock.Tests;

internal static class RevocationTests
{
    public static async Task RevokedTokensAreRefusedEvenAReplay()
    {
        var (token, subject, now) = ($"X-Claims: jti={Unique()} exp=1e300", Unique(), DateTimeOffset.UtcNow.ToUnixTimeSeconds());
        await using var site = await StartAsync();
        (await site.PostAsync("/logout", "1", "{}", token)).Is(200);
        (await site.PostAsync("/logout", "1", "{}", token)).IsProblem(Problem.TokenRevoked).Has("WWW-Authenticate", "Bearer error=\"invalid_token\"");

        (await site.GetAsync("/", $"X-Claims: sub={subject} iat={now - 60}")).Is(200);
        await site.Services.GetRequiredService<PenstockClient>().RevokeSubjectAsync(subject);
        foreach (var claims in new[] { $"sub={subject} iat={now - 60}.5", $"{ClaimTypes.NameIdentifier}={subject}", $"sub={subject} iat=soon", "exp=0" })
        {
            (await site.GetAsync("/", "X-Claims: " + claims)).IsProblem(Problem.TokenRevoked);
        }
        (await site.GetAsync("/", $"X-Claims: sub={subject} iat={now + 600} exp={now + 3600}")).Is(200);
        (await site.GetAsync("/", "X-Claims: name=ada")).Is(200);
    }

    public static async Task NoTokenPassesInAnOutage()
    {
        using var relay = new Relay();
        await using var site = await StartAsync(relay.Address);
        (await site.GetAsync("/", "X-Claims: jti=good")).Is(200);
        relay.Cut();
        (await site.GetAsync("/", "X-Claims: jti=good")).IsProblem(Problem.Unavailable);
        (await site.GetAsync("/")).Is(200);
    }

    public static async Task ItNeverOnlyLooksChecked()
    {
        Contains("would pass", (await Throws<InvalidOperationException>(() => Site.StartAsync(_ => { }, p => p.AddRevocation(), pipeline: _ => { }))).Message);
        foreach (var (status, pipeline) in new (int, Action<WebApplication>)[]
        {
            (200, app => app.UsePenstock()),
            (500, app => app.UsePenstock().Properties["__AuthenticationMiddlewareSet"] = true), // a host that adds no authentication
        })
        {
            await using var site = await Site.StartAsync(
                app => app.MapGet("/", () => ""),
                penstock => penstock.AddRevocation().Services.AddAuthenticationCore(options => options.AddScheme<Nobody>("nobody", null)),
                pipeline: pipeline);
            (await site.GetAsync("/")).Is(status);
        }
    }

    private static Task<Site> StartAsync(string? server = null) => Site.StartAsync(
        app =>
        {
            app.MapGet("/", () => "");
            app.MapPost("/logout", (ClaimsPrincipal user, PenstockClient client) => client.RevokeTokenAsync(user)).RequireIdempotency();
        },
        penstock => penstock.AddRevocation(options => options.Timeout = Patience),
        server,
        app => app.Use(SignIn).UsePenstock());

    private static Task SignIn(HttpContext context, RequestDelegate next)
    {
        if (context.Request.Headers["X-Claims"] is [{ } claims])
        {
            var pairs = claims.Split(' ').Select(claim => claim.Split('='));
            context.User = new ClaimsPrincipal(new ClaimsIdentity(pairs.Select(pair => new Claim(pair[0], pair[1])), "test"));
        }
        return next(context);
    }

    private sealed class Nobody : IAuthenticationHandler
    {
        public Task InitializeAsync(AuthenticationScheme scheme, HttpContext context) => Task.CompletedTask;

        public Task<AuthenticateResult> AuthenticateAsync() => Task.FromResult(AuthenticateResult.NoResult());

        public Task ChallengeAsync(AuthenticationProperties? properties) => Task.CompletedTask;

        public Task ForbidAsync(AuthenticationProperties? properties) => Task.CompletedTask;
    }
}
