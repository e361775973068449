namespace Penstock.Tests;

internal static class ApiKeyTests
{
    public static async Task OnlyAValidKeyWithItsScopesPasses()
    {
        await using var site = await StartAsync();
        var (client, tenant) = (site.Services.GetRequiredService<PenstockClient>(), Unique());
        var issued = await client.CreateApiKeyAsync(new(tenant, "ci") { Caller = "ann", Scopes = ["read"] });
        var bearer = "Authorization: Bearer " + issued.Secret;

        Equal($"{tenant} ann", (await site.GetAsync("/", bearer)).Is(200).Body);
        (await site.GetAsync("/", "X-Api-Key: " + issued.Secret)).Is(200);
        (await site.GetAsync("/")).IsProblem(ApiKeyHandler.Missing).Has("WWW-Authenticate", "Bearer");
        (await site.GetAsync("/", bearer + "x")).IsProblem(ApiKeyHandler.Invalid);
        (await site.GetAsync("/", bearer, "X-Api-Key: other")).IsProblem(ApiKeyHandler.Invalid);
        (await site.GetAsync("/admin", bearer)).IsProblem(ApiKeyHandler.LacksScope);

        Equal(true, (await client.ListApiKeysAsync(tenant).SingleAsync()).LastUsed is not null);
        Equal(true, await client.RevokeApiKeyAsync(tenant, issued.Key.Id));
        (await site.GetAsync("/", bearer)).IsProblem(ApiKeyHandler.Invalid);
    }

    public static async Task ReplaysFollowARotationAndNoOtherTenant()
    {
        await using var site = await StartAsync();
        var client = site.Services.GetRequiredService<PenstockClient>();
        var (first, secret) = (await client.CreateApiKeyAsync(new(Unique(), "ci")), Unique());
        await client.ImportApiKeyAsync(new(Unique(), "old"), Convert.ToHexString(System.Security.Cryptography.SHA256.HashData(System.Text.Encoding.UTF8.GetBytes(secret))));
        async Task<string> PayAsync(string key) => (await site.PostAsync("/pay", "1", "{}", "X-Api-Key: " + key)).Is(200).Body;

        var receipt = await PayAsync(first.Secret);
        var next = await client.RotateApiKeyAsync(first.Key.Tenant, first.Key.Id, TimeSpan.Zero);
        Equal(receipt, await PayAsync(next!.Secret));
        Equal(false, receipt == await PayAsync(secret));
    }

    public static async Task NoKeyPassesInAnOutage()
    {
        using var relay = new Relay();
        await using var site = await StartAsync(relay.Address);
        relay.Cut();
        (await site.GetAsync("/", "X-Api-Key: unverified")).IsProblem(Problem.Unavailable);
    }

    public static async Task AKeyInUseCostsNoRoundTripUntilOneIsRevoked()
    {
        var (time, version, trips) = (new ManualTime(), 0L, 0);
        ApiKey? key = new("id", "acme", "ann", "ci", [], "", default, null, null);
        var cache = new KeyCache(time, (_, _) => Task.FromResult(++trips > 0 ? key : null), () => Task.FromResult(version));
        async Task<ApiKey?> UseAsync(int times)
        {
            for (var i = 1; i < times; i++)
            {
                await cache.VerifyAsync("digest", default);
                time.Advance(TimeSpan.FromMilliseconds(100));
            }
            return await cache.VerifyAsync("digest", default);
        }

        Equal(key, await UseAsync(300));
        Equal(1, trips);
        (key, version) = (null, 1);
        Equal(null, await UseAsync(10));
    }

    private static Task<Site> StartAsync(string? server = null) => Site.StartAsync(
        app =>
        {
            app.MapGet("/", (HttpContext context) => $"{context.GetApiKey()!.Tenant} {context.User.Identity!.Name}").RequireApiKey("read");
            app.MapGet("/admin", () => "").RequireApiKey("read", "admin");
            app.MapPost("/pay", () => Unique()).RequireApiKey().RequireIdempotency();
        },
        penstock => penstock.AddApiKeys().Configure(options => options.Identify = null),
        server);
}
