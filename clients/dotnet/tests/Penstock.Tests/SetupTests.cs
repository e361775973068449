using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.RazorPages;
using Microsoft.AspNetCore.SignalR;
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
        await Refused("not both", endpoint => endpoint.CacheResponse(Hour, options => options.PerCaller = options.PerTenant = true));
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

    public static async Task AccessChecksBehindPenstockStopTheStart()
    {
        static Task<Site> Start(Action<WebApplication> pipeline) => Site.StartAsync(
            app => app.MapGet("/", () => "page").RequireAuthorization(), penstock => HeaderSignIn.AddTo(penstock).AddCors(), pipeline: pipeline);

        Func<IApplicationBuilder, IApplicationBuilder>[] ours =
        [
            app => app.UsePenstock(), app => app.UsePenstockLimits(), app => app.UsePenstockCache(), app => app.UsePenstockIdempotency(),
            app => app.UsePenstockLocks(), app => app.UseWhen(_ => true, branch => branch.UsePenstock()),
            app => app.UsePenstock().Use((context, next) => next(context)).UseStatusCodePages().UseExceptionHandler("/error").UseRouting(),
        ];
        foreach (var use in ours)
        {
            Contains("UseAuthentication", (await Throws<InvalidOperationException>(() => Start(app => use(app).UseAuthentication()))).Message);
            Contains("UseAuthorization", (await Throws<InvalidOperationException>(() => Start(app => use(app).UseAuthorization()))).Message);
            Contains("UseCors", (await Throws<InvalidOperationException>(() => Start(app => use(app).UseCors("any")))).Message);
        }

        foreach (var right in new Action<WebApplication>[] { app => app.UsePenstock(), app => app.UseCors().UseAuthentication().UseAuthorization().UsePenstock() })
        {
            await using var site = await Start(right);
            (await site.GetAsync("/", "X-Who: ann")).Is(200, "page");
            (await site.GetAsync("/")).Is(401);
        }
    }

    public static async Task CachesAheadOfLimitsRevocationOrApiKeysStopTheStart()
    {
        static Task<Site> Start(Action<WebApplication> pipeline, Action<PenstockBuilder>? add = null) => Site.StartAsync(
            app => app.MapGet("/", () => "page"),
            penstock =>
            {
                penstock.Services.AddOutputCache().AddResponseCaching();
                add?.Invoke(penstock);
            },
            pipeline: pipeline);

        (string, Func<IApplicationBuilder, IApplicationBuilder>)[] caches =
            [("UseOutputCache", app => app.UseOutputCache()), ("UseResponseCaching", app => app.UseResponseCaching())];
        foreach (var (name, cache) in caches)
        {
            async Task Refused(Action<WebApplication> pipeline, Action<PenstockBuilder>? add = null) =>
                Contains(name, (await Throws<InvalidOperationException>(() => Start(pipeline, add))).Message);

            await Refused(app => cache(app).UseStatusCodePages().UseRouting().UsePenstock());
            await Refused(app => app.UseWhen(_ => true, branch => cache(branch)).UsePenstockLimits());
            await Refused(app => app.Map("/api", branch => cache(branch).UsePenstock()));
            await Refused(app => cache(app).MapWhen(_ => true, branch => branch.UsePenstock()));
            await Refused(app => cache(app).UsePenstockRevocation(), penstock => penstock.AddRevocation());
            await Refused(app => cache(app).UseAuthorization(), penstock => penstock.AddApiKeys());

            await using var behind = await Start(app => cache(app.UsePenstock()), penstock => penstock.AddApiKeys().AddRevocation());
            await using var harmless = await Start(app => cache(app).UsePenstockIdempotency());
            (await behind.GetAsync("/")).Is(200, "page");
            (await harmless.GetAsync("/")).Is(200, "page");
        }
    }

    public static async Task AnAttributeOnTheClassOfARouteHandlerStopsTheStart()
    {
        foreach (var map in new Action<WebApplication>[] { app => app.MapPost("/", Payouts.Pay), Payouts.Map })
        {
            Contains("RequireIdempotencyAttribute on Payouts", (await Throws<InvalidOperationException>(() => Site.StartAsync(map))).Message);
        }

        // Some libraries copy the attributes of a class to its endpoints.
        await using var site = await Site.StartAsync(app => app.MapPost("/", Payouts.Pay).WithMetadata(new RequireIdempotencyAttribute()));
        (await site.PostAsync("/", "1")).Is(200, "paid");
    }

    public static async Task AttributesThatNothingWouldReadStopTheStart()
    {
        static async Task Refused(string message, Action<WebApplication> map, Action<IServiceCollection> services) => Contains(
            message, (await Throws<InvalidOperationException>(() => Site.StartAsync(map, penstock => services(penstock.Services)))).Message);

        await Refused("RequireIdempotencyAttribute on CheckoutModel.OnPost", app => app.MapRazorPages(), services =>
            services.AddRazorPages().AddApplicationPart(typeof(SetupTests).Assembly));
        await Refused("RequireLimitAttribute on ChatHub.Send", app => app.MapHub<ChatHub>("/chat"), services => services.AddSignalR());
        await Refused("UseMvc", app => app.UseMvc(), services =>
            services.AddControllers(options => options.EnableEndpointRouting = false).AddApplicationPart(typeof(SetupTests).Assembly));
    }

    public static async Task ListsBindFromConfiguration()
    {
        static IConfiguration Settings(string key, string value) => new ConfigurationBuilder().AddInMemoryCollection([new(key, value)]).Build();
        static async Task<PenstockOptions> Read(string key, string value)
        {
            await using var site = await Site.StartAsync(_ => { }, penstock => penstock.Services.AddSingleton(Settings(key, value)));
            return site.Services.GetRequiredService<IOptions<PenstockOptions>>().Value;
        }

        Equal("10.0.0.0/8", Settings("TrustedProxies:0", "10.0.0.0/8").Get<PenstockOptions>()!.TrustedProxies.Single().ToString());
        Equal("10.0.0.0/8", (await Read("Penstock:TrustedProxies:0", "10.0.0.0/8")).TrustedProxies.Single().ToString());
        Equal("10.0.0.1/32 fd00::/8", string.Join(' ', (await Read("Penstock:TrustedProxies", "10.0.0.1, fd00::/8")).TrustedProxies));
        Equal("X-Pass", (await Read("Penstock:CredentialHeaders", "X-Pass")).CredentialHeaders.Single());
        foreach (var wrong in new[] { "ingress", "10", "10.0.0.0/33" })
        {
            Contains(wrong, (await Throws<OptionsValidationException>(() => Read("Penstock:TrustedProxies:0", wrong))).Message);
        }
    }

    public static async Task LimitsAreBoundFromConfigurationOrRefused()
    {
        static LimitOptions Bind(string list, string fields) => new ConfigurationBuilder()
            .AddCommandLine([.. $"Name=m Algorithm=FixedWindow Allowance=5 {fields}".Split(' ').Select(field => $"{list}:0:{field}")])
            .Build().Get<LimitOptions>()!;

        Equal(Limit.FixedWindow("m", 5, CalendarPeriod.Month), Bind("Limits", "Calendar=Month").Limits.Single());
        Equal(Limit.FixedWindow("m", 5, Hour), Bind("Fallback", "Period=01:00:00").Fallback.Single());
        foreach (var (list, field, cause) in new[] { ("Limits", "Period=1m", "1m"), ("Limits", "Brust=9", "Brust"), ("Fallback", "Per=user", "user") })
        {
            Contains(cause, (await Throws<Exception>(() => Task.FromResult(Bind(list, field)))).ToString());
        }
    }

    [RequireIdempotency]
    private static class Payouts
    {
        public static string Pay() => "paid";

        public static void Map(WebApplication app) => app.MapPost("/", () => "paid");
    }
}

public sealed class CheckoutModel : PageModel
{
    [RequireIdempotency]
    public IActionResult OnPost() => Content("paid");
}

public sealed class ChatHub : Hub
{
    [RequireLimit("api")]
    public Task Send(string text) => Clients.All.SendAsync("said", text);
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
