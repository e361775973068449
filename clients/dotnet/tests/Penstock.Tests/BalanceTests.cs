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
}
