using System.Globalization;

namespace Penstock.Tests;

/// <summary>The middleware around a handler that the Go scenario suite controls. Package internal/test/scenario describes the routes.</summary>
internal static class Probe
{
    private static readonly TimeSpan Lock = TimeSpan.FromSeconds(2);
    private static readonly TimeSpan Wait = TimeSpan.FromSeconds(20);

    // A handler resends only on a connection that it has reused.
    private static readonly HttpClient Forwarder = new(new SocketsHttpHandler
    {
        AllowAutoRedirect = false,
        UseCookies = false,
        UseProxy = false,
        PooledConnectionLifetime = TimeSpan.Zero,
        ActivityHeadersPropagator = null,
    });

    public static async Task<int> RunAsync(string server, string origin)
    {
        var builder = Site.NewBuilder();
        builder.Logging.AddSimpleConsole().SetMinimumLevel(LogLevel.Warning);
        builder.Services.AddProblemDetails().AddPenstock(server)
            .Identify(context => (context.Request.Headers["X-Tenant"], context.Request.Headers["X-Caller"]))
            .AddIdempotency(options => (options.Lock, options.FlushGrace) = (Lock, Wait))
            .AddResponseCache(options => (options.Ttl, options.Wait, options.Lock) = (TimeSpan.FromMinutes(1), Wait, Lock));
        await using var app = builder.Build();
        app.Use(Outermost);
        app.UsePenstock();

        IEndpointConventionBuilder Route(string prefix) => app.Map(prefix + "/{id}", context => ForwardAsync(context, origin));
        void Limited(string prefix, string policy, params Limit[] limits) =>
            Route(prefix).RequireLimit(policy, options => (options.Limits, options.Timeout, options.OnOutage) = (limits, Wait, OutageMode.Deny));

        Route("/idem/hold").RequireIdempotency();
        Route("/idem/retry").RequireIdempotency(options => options.OnUnknown = OnUnknown.Retry);
        Route("/idem/wait").RequireIdempotency(options => (options.Required, options.Wait, options.Lock) = (true, Wait, null));
        Limited("/limit/exact", "probe", Daily("tenant", 100));
        Limited("/limit/pair", "pair", Daily("tenant", 20), Daily("user", 5) with { Per = LimitScope.Caller });
        Limited("/limit/flight", "flight", Limit.Concurrency("flight", 2) with { Period = Lock });
        foreach (var mode in Enum.GetValues<OutageMode>())
        {
            Route($"/limit/{mode}").RequireLimit("outage", options => (options.Limits, options.OnOutage) = ([Daily("tenant", 5)], mode));
        }
        Route("/cache/shared").CacheResponse();
        Route("/cache/caller").CacheResponse(options => options.PerCaller = true);
        Route("/cache/narrow").CacheResponse(options =>
        {
            options.Query = new() { Ignore = ["utm_*"], Sort = true };
            (options.Vary, options.IgnoreCookies, options.Key) = (["X-Shape"], ["_ga*"], context => context.Request.Headers["X-Device"]);
        });
        app.MapPost("/orders", context => ForwardAsync(context, origin)).RequireLimit("api", options => options.Timeout = Wait).RequireIdempotency();
        app.MapPost("/purge", async (string tag, PenstockCache cache) =>
        {
            await cache.RemoveByTagAsync(tag);
            return Results.NoContent();
        });
        return await Site.ServeAsync(app);
    }

    private static async Task Outermost(HttpContext context, RequestDelegate next)
    {
        context.Response.Headers["X-Request-Id"] = context.Request.Headers["X-Request-Id"];
        try
        {
            await next(context);
        }
        catch (Exception e) when (!context.Response.HasStarted)
        {
            await Console.Error.WriteLineAsync($"{context.Request.Path}: {e.GetType().Name}: {e.Message}");
            context.Response.StatusCode = StatusCodes.Status500InternalServerError;
        }
    }

    private static async Task ForwardAsync(HttpContext context, string origin)
    {
        var (request, response) = (context.Request, context.Response);
        using var body = new MemoryStream();
        await request.Body.CopyToAsync(body, context.RequestAborted);
        using var forwarded = new HttpRequestMessage(new HttpMethod(request.Method), origin + request.Target())
        {
            Content = new ByteArrayContent(body.ToArray()),
        };
        foreach (var (name, values) in request.Headers.Where(header => header.Key is not ("Host" or "Content-Length" or "Transfer-Encoding")))
        {
            _ = forwarded.Headers.TryAddWithoutValidation(name, values.ToArray())
                || forwarded.Content.Headers.TryAddWithoutValidation(name, values.ToArray());
        }
        forwarded.Headers.Add("Idempotency-Attempt", (context.GetIdempotency()?.Attempt ?? 0).ToString(CultureInfo.InvariantCulture));

        using var answer = await Forwarder.SendAsync(forwarded, context.RequestAborted);
        response.StatusCode = (int)answer.StatusCode;
        foreach (var (name, values) in answer.Headers.NonValidated.Concat(answer.Content.Headers.NonValidated))
        {
            if (name is not ("Date" or "Content-Length" or "Connection" or "Transfer-Encoding"))
            {
                response.Headers[name] = values.ToArray();
            }
        }
        if (await answer.Content.ReadAsByteArrayAsync() is { Length: > 0 } bytes)
        {
            await response.Body.WriteAsync(bytes);
        }
    }
}
