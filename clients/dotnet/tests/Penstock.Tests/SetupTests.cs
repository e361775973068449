using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.Options;

namespace Penstock.Tests;

internal static class SetupTests
{
    public static async Task AttributesWorkOnControllers()
    {
        await using var site = await Site.StartAsync(app => app.MapControllers(), penstock =>
            penstock.AddLimits(limits => limits.AddPolicy("mvc", Daily("day", 100)))
                .Services.AddControllers().AddApplicationPart(typeof(SetupTests).Assembly));

        var first = (await site.PostAsync("/things", "1", """{"name":"valve"}""")).Is(201);
        Contains("r=95", first["RateLimit"]);
        (await site.PostAsync("/things", "1", """{ "name": "valve" }""")).Is(201, first.Body)
            .Has("Location", "/things/valve").Has("Idempotent-Replayed", "true");
        (await site.SendAsync("POST", "/things", "{}")).IsProblem(Problem.KeyMissing);
        (await site.SendAsync("DELETE", "/things", null)).Is(204).Has("RateLimit", null);

        var page = (await site.GetAsync("/things")).Has("Cache-Status", "Penstock; fwd=miss; stored");
        Contains("; hit", (await site.GetAsync("/things")).Is(200, page.Body)["Cache-Status"]);
    }

    public static async Task WrongOptionsStopTheStart()
    {
        static async Task Refused(string message, Action<IEndpointConventionBuilder>? endpoint = null, Action<PenstockBuilder>? services = null) =>
            Contains(message, (await Throws<OptionsValidationException>(
                () => Site.StartAsync(app => endpoint?.Invoke(app.MapGet("/x", () => "")), services))).Message);

        await Refused("Retention must be", services: penstock => penstock.AddIdempotency(options => options.Retention = TimeSpan.FromDays(91)));
        await Refused("CredentialHeaders", services: penstock => penstock.Configure(options => options.CredentialHeaders.Add("a b")));
        await Refused("needs a name", services: penstock => penstock.AddLimits(limits => limits.DefaultPolicy = "a b"));
        await Refused("Ttl must be above", services: penstock => penstock.AddHybridCache(options => options.Ttl = TimeSpan.Zero));
        await Refused("/x: Lock must be", endpoint => endpoint.RequireIdempotency(options => options.Lock = TimeSpan.FromDays(2)));
        await Refused("Jitter", endpoint => endpoint.CacheResponse(Hour, options => options.Jitter = double.NaN));
        await Refused("allowance", endpoint => endpoint.RequireLimit("p", Daily("day", 0)));
        await Refused("different names", endpoint => endpoint.RequireLimit("p", Daily("day", 1), Daily("day", 2)));
        await Refused("only a token bucket", endpoint => endpoint.RequireLimit("p", Limit.Concurrency("c", 1) with { Burst = 2 }));
    }

    public static async Task MiddlewareInABranchAndAfterItActsOnce()
    {
        await using var site = await Site.StartAsync(
            app => app.MapMethods("/", ["GET", "POST"], Unique).RequireLimit("p", Daily("day", 3)).RequireIdempotency().CacheResponse(Hour),
            pipeline: app => app.UseWhen(_ => true, branch => branch.UsePenstock()).UsePenstock());

        var first = (await site.PostAsync("/", "1")).Is(200);
        (await site.PostAsync("/", "1")).Is(200, first.Body);
        (await site.GetAsync("/")).Is(200).Has("Cache-Status", "Penstock; fwd=miss; stored");
        (await site.GetAsync("/")).Is(429);
    }

    public static async Task AnEndpointNeverOnlyLooksProtected()
    {
        var runs = new Runs();
        void Map(WebApplication app) => app.MapPost("/", [RequireIdempotency] () => runs.Next());

        Contains("UsePenstock", (await Throws<InvalidOperationException>(() => Site.StartAsync(Map, pipeline: _ => { }))).Message);
        Contains("twice", (await Throws<InvalidOperationException>(
            () => Site.StartAsync(Map, pipeline: app => app.UsePenstock().UsePenstockLimits()))).Message);
        Contains("ShortCircuit", (await Throws<InvalidOperationException>(() =>
            Site.StartAsync(app => app.MapPost("/", runs.Next).RequireIdempotency().ShortCircuit()))).Message);
        await using var beforeRouting = await Site.StartAsync(Map, pipeline: app => app.UsePenstock().UseRouting());
        (await beforeRouting.PostAsync("/", "1")).Is(500);
        Equal(0, runs.Count);
    }
}

public sealed record Thing(string Name);

[ApiController]
[Route("things")]
[RequireLimit("mvc")]
[RequireIdempotency(Required = true)]
public sealed class ThingsController : ControllerBase
{
    [HttpPost]
    [RequireLimit("mvc", Cost = 5)]
    [RequireIdempotency(WaitSeconds = 1)]
    public IActionResult Create(Thing thing) => Created($"/things/{thing.Name}", new { id = Unique() });

    [HttpGet]
    [CacheResponse(3600)]
    public IActionResult List() => Ok(new { edition = Unique() });

    [HttpDelete]
    [DisableIdempotency]
    [DisableLimits]
    public IActionResult Clear() => NoContent();
}
