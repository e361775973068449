using Microsoft.AspNetCore.Diagnostics;
using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.ApiExplorer;
using Microsoft.AspNetCore.RateLimiting;

namespace Penstock.Tests;

/// <summary>The middleware with the framework's own features, for minimal APIs and controllers.</summary>
internal static class FrameworkTests
{
    public static async Task ProblemsGoThroughTheApplicationsService()
    {
        await using var site = await StartAsync(
            app => app.MapGet("/", () => "").RequireLimit("one", Daily("daily", 1)),
            penstock => penstock.Services.AddProblemDetails(options => options.CustomizeProblemDetails = context => context.ProblemDetails.Instance = "ours"));

        (await site.GetAsync("/")).Is(200);
        var refused = (await site.GetAsync("/")).IsProblem(Problem.LimitExceeded).Has("Cache-Control", "no-store");
        True(refused["Retry-After"] is not null);
        Contains("\"instance\":\"ours\",\"limit\":\"daily\",\"violated-policies\":[\"daily\"]", refused.Body);
        var missing = (await site.SendAsync("POST", "/things", "{}")).Is(400).Body;
        Contains("\"instance\":\"ours\"", missing);
        Contains("urn:penstock:problem:idempotency-key-missing", missing);

        // The framework's writers decline these two.
        (await site.GetAsync("/", "Accept: text/html")).IsProblem(Problem.LimitExceeded);
        (await site.SendAsync("POST", "/hooks", "{}")).IsProblem(Problem.KeyMissing);
    }

    public static async Task AFinalExceptionIsReplayed()
    {
        var runs = new Runs();
        await using var site = await StartAsync(
            app => app.MapPost("/{status}/{kind}", (string kind) =>
            {
                runs.Next();
                throw kind == "rule" ? new ArgumentException() : new InvalidOperationException();
            }).RequireIdempotency(),
            penstock => penstock.AddIdempotency(options => options.IsFinal = e => e is ArgumentException)
                .Services.AddProblemDetails().AddExceptionHandler<StatusFromPath>(),
            app => app.UseExceptionHandler().UsePenstock());

        foreach (var (path, retry) in new[]
        {
            ("/400/rule", "replay"), ("/500/rule", "replay"), ("/429/rule", "run"), ("/504/rule", "held"), ("/400/bug", "held"), ("/hooks/400", "replay"),
        })
        {
            var (first, ran) = (await site.PostAsync(path, path), runs.Count);
            var again = await site.PostAsync(path, path);
            Contains("handled", first.Body);
            Equal(retry, runs.Count > ran ? "run" : again.IsReplay && again.Body == first.Body ? "replay" : again.Body.Contains(Problem.OutcomeUnknown.Name, StringComparison.Ordinal) ? "held" : again.Body, path);
        }
    }

    public static async Task EndpointsAreDescribed()
    {
        await using var site = await StartAsync(
            app =>
            {
                var group = app.MapGroup("/orders").RequireIdempotency().RequireLimit("api");
                group.MapPost("/", () => new Thing("x"));
                group.MapGet("/", () => "").DisableLimits();
                group.MapPut("/", ([FromHeader(Name = "idempotency-key")] string? key) => key).Produces<Thing>(409).Produces(204);
            },
            penstock => penstock.Services.AddEndpointsApiExplorer());

        var found = site.Services.GetRequiredService<IApiDescriptionGroupCollectionProvider>().ApiDescriptionGroups.Items.SelectMany(group => group.Items).ToDictionary(
            api => $"{api.HttpMethod} {api.RelativePath!.TrimEnd('/')}",
            api => string.Join(' ', api.ParameterDescriptions.Where(each => each.Source.Id == "Header").Select(each => each.Name + (each.IsRequired ? "!" : "?"))
                .Concat(api.SupportedResponseTypes.Select(each => $"{each.StatusCode}{(each.Type == typeof(ProblemDetails) ? "p" : "")}").Distinct().Order())));
        Equal("Idempotency-Key? 200 409p 422p 429p", found["POST orders"]);
        Equal("200", found["GET orders"]);
        Equal("idempotency-key? 200 204 409 422p 429p", found["PUT orders"]);
        Equal("Idempotency-Key! 200 409p 422p 429p", found["POST things"]);
        Equal("200 429p", found["GET things"]);
        Equal("", found["DELETE things"]);
    }

    public static async Task TheFrameworksAttributeNamesAPolicy()
    {
        static void Add(PenstockBuilder penstock) => penstock
            .AddLimits(limits => limits.AddPolicy("named", Daily("daily", 2)).AddPolicy("theirs", Daily("daily", 2)))
            .Services.AddSingleton<IConfiguration>(new ConfigurationBuilder().AddCommandLine(["Penstock:Policies:api:LegacyHeaders=true"]).Build())
            .AddRateLimiter(options => options.AddConcurrencyLimiter("theirs", limiter => limiter.PermitLimit = 9));
        static void Map(WebApplication app) => Array.ForEach(["named", "api", "theirs"], policy => app.MapGet(policy, () => "").RequireRateLimiting(policy));
        foreach (var pipeline in new Action<WebApplication>[] { app => app.UsePenstock(), app => app.UseRateLimiter().UsePenstock() })
        {
            await using var site = await StartAsync(Map, Add, pipeline);
            Contains("r=1", (await site.GetAsync("/named")).Is(200)["RateLimit"]);
            (await site.GetAsync("/api")).Is(200).Has("X-RateLimit-Limit", "3");
            (await site.GetAsync("/theirs")).Is(200).Has("RateLimit", null);
            (await site.GetAsync("/hooks/limited")).Is(200);
            (await site.GetAsync("/hooks/limited")).IsProblem(Problem.LimitExceeded);
            (await site.GetAsync("/hooks/free")).Is(200);
        }
        Contains("would not run", (await Throws<InvalidOperationException>(() => Site.StartAsync(Map, Add, pipeline: app => app.UseRateLimiter()))).Message);
    }

    public static async Task AWebhookIsHandledUntilItSucceeds()
    {
        await using var site = await StartAsync(_ => { });
        (await site.SendAsync("POST", "/hooks?status=500", """{"id":7}""")).Is(500);
        var handled = (await site.SendAsync("POST", "/hooks?status=200", """{"id":7}""")).Is(200).Body;
        (await site.SendAsync("POST", "/hooks?status=500", """{"again":true,"id":7}""")).Is(200, handled);
        (await site.SendAsync("POST", "/hooks", """{"id":{}}""")).IsProblem(Problem.KeyInvalid);
    }

    public static void KeysInJsonAreThoseOfGo() => FormatTests.Each("middleware", "json_keys", vector =>
    {
        var fault = JsonKey.Find(System.Text.Encoding.UTF8.GetBytes((string)vector["body"]!), (string)vector["pointer"]!, out var key);
        Equal((string?)(vector["key"] ?? vector["problem"]), fault == KeyFault.None ? key : (fault == KeyFault.Missing ? Problem.KeyMissing : Problem.KeyInvalid).Name);
    });

    public static async Task ReadingTheIdentityEarlyDoesNotFixIt()
    {
        await using var site = await Site.StartAsync(
            app => app.MapGet("/", (HttpContext context) => context.GetPenstockIdentity().ToString()).RequireLimit("api"),
            pipeline: app => app.Use((context, next) =>
            {
                context.Request.Headers["X-Caller"] = context.GetPenstockIdentity().Caller + "ann";
                return next(context);
            }).UsePenstock());
        (await site.GetAsync("/")).Is(200, $"({site.Tenant}, ann)");
    }

    private static Task<Site> StartAsync(Action<WebApplication> map, Action<PenstockBuilder>? configure = null, Action<WebApplication>? pipeline = null) => Site.StartAsync(
        app =>
        {
            app.MapControllers();
            map(app);
        },
        penstock =>
        {
            penstock.AddLimits(limits => limits.AddPolicy("mvc", Daily("daily", 100))).Services.AddControllers().AddApplicationPart(typeof(FrameworkTests).Assembly);
            configure?.Invoke(penstock);
        },
        pipeline: pipeline);

    private sealed class StatusFromPath : IExceptionHandler
    {
        public async ValueTask<bool> TryHandleAsync(HttpContext httpContext, Exception exception, CancellationToken cancellationToken)
        {
            httpContext.Response.StatusCode = int.Parse(httpContext.Request.Path.Value!.Where(char.IsAsciiDigit).ToArray(), provider: null);
            await httpContext.Response.WriteAsync("handled " + Unique(), cancellationToken);
            return true;
        }
    }
}

[Route("hooks")]
[EnableRateLimiting("named")]
public sealed class HooksController : Controller
{
    [HttpPost]
    [RequireIdempotency(Required = true, KeyFromJson = "/id", NoFingerprint = true, StoreSuccess = true)]
    public IActionResult Receive(int status) => StatusCode(status, Unique());

    [HttpPost("400")]
    [RequireIdempotency]
    public IActionResult Refuse() => throw new ArgumentException(Request.Path);

    [HttpGet("limited")]
    public IActionResult Limited() => Ok();

    [HttpGet("free")]
    [DisableRateLimiting]
    public IActionResult Free() => Ok();
}
