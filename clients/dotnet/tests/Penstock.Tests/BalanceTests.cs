namespace Penstock.Tests;

internal static class BalanceTests
{
    public static async Task ABalanceIsSpentOnlyOnTheServer()
    {
        using var relay = new Relay();
        await using var site = await Site.StartAsync(server: relay.Address, map: app =>
        {
            app.MapGet("/", () => "ok").RequireLimit("prepaid");
            app.MapGet("/open", () => "ok").RequireLimit("prepaid", options => options.OnOutage = OutageMode.Allow);
        });
        using var admin = Connect();

        (await site.GetAsync("/")).IsProblem(Problem.OutOfCredit).Has("Retry-After", null);
        Equal(new Credited(2, false), await admin.CreditAsync("prepaid", site.Tenant, "credit", 2, "first"));
        Equal(new Credited(2, true), await admin.CreditAsync("prepaid", site.Tenant, "credit", 2, "first"));
        (await site.GetAsync("/")).Is(200).Has("RateLimit", "\"credit\";r=1;a=1").Has("RateLimit-Policy", "\"credit\";q=2");

        relay.Cut();
        (await site.GetAsync("/")).Is(503);
        (await site.GetAsync("/open")).Is(503);
    }

    public static async Task ABalancePaysForWhatRanAndForNoReplay()
    {
        using var relay = new Relay();
        await using var site = await Site.StartAsync(server: relay.Address, map: app => app.MapPost("/", () => "ok").RequireLimit("prepaid").RequireIdempotency());
        await using var fresh = await Site.StartAsync(server: relay.Address, map: app => app.MapGet("/", () => "ok").RequireLimit("prepaid"));
        using var admin = Connect();
        async Task<bool> Has(string tenant, long balance) => (await admin.CreditAsync("prepaid", tenant, "credit", 5, "first")).Balance == balance;

        True(await Has(site.Tenant, 5));
        (await site.PostAsync("/", "1")).Is(200);
        True((await site.PostAsync("/", "1")).IsReplay);
        await Eventually(() => Has(site.Tenant, 4));

        relay.Cut();
        (await fresh.GetAsync("/")).Is(200); // it has never heard of the balance
        relay.Restore();
        await Eventually(() => Has(fresh.Tenant, 4));
    }
}
