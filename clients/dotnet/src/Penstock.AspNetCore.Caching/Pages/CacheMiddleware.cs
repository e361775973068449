using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>The way in which a request uses the cache.</summary>
internal enum CacheUse
{
    /// <summary>Read it, and fill it on a miss.</summary>
    Normal,

    /// <summary>Read it, but go to the handler alone on a miss.</summary>
    ReadOnly,

    /// <summary>Replace what it has.</summary>
    Reload,

    /// <summary>Leave it alone.</summary>
    Bypass,

    /// <summary>Go to the handler, then invalidate the URL.</summary>
    Unsafe,
}

/// <summary>What the requests for one endpoint share.</summary>
internal sealed record PageCache(ResponseCacheOptions Options, FlightGroup Flights, Reporter Reporter, IHttpContextFactory Contexts)
{
    public TimeProvider Time => Flights.Client.Time;
}

/// <summary>A shared cache for GET and HEAD, in which one request among all processes rebuilds a missing response.</summary>
internal sealed class CacheMiddleware(
    PenstockClient client, IOptions<ResponseCacheOptions> defaults, Requester requester, Reporter reporter, IServiceProvider services)
    : EndpointMiddleware<PageCache>
{
    private readonly DefaultHttpContextFactory _contexts = new(services);

    protected override PageCache? Plan(EndpointMetadataCollection metadata) =>
        metadata.GetMetadata<DisableCacheAttribute>() is null && metadata.Configure(defaults.Value.Copy(), static o => o.Validate()) is { } options
            ? new PageCache(options, new FlightGroup(client, options, reporter), reporter, _contexts)
            : null;

    protected override Task InvokeAsync(HttpContext context, RequestDelegate next, PageCache plan)
    {
        var page = Page.Of(context.Request);
        var use = page.Fits ? Classify(context, plan.Options.AllowNoCache) : CacheUse.Bypass;
        if (use == CacheUse.Unsafe)
        {
            // Before the client hears of its write, so that its next read sees it.
            context.Response.OnStarting(() => PurgeAsync(context.Response, page, plan.Flights));
            return next(context);
        }

        var (tenant, caller) = requester.Of(context);
        var owner = plan.Options.PerCaller ? caller : "";
        var credentialed = owner.Length == 0 && requester.Credentials.ArePresent(context);
        return new PageVisit(plan, context, next, page, credentialed ? Audiences.Credentialed : Audiences.Anonymous)
        {
            Key = page.Key(tenant, owner),
        }.RunAsync(use);
    }

    private static CacheUse Classify(HttpContext context, bool obeyRequest)
    {
        var (method, headers) = (context.Request.Method, context.Request.Headers);
        if (!HttpMethods.IsGet(method) && !HttpMethods.IsHead(method))
        {
            return method is "OPTIONS" or "TRACE" or "CONNECT" or "QUERY" ? CacheUse.Bypass : CacheUse.Unsafe;
        }

        // Some clients offer h2c with every plain request. The key does not cover a body, and only the handler can judge If-Match.
        if ((headers.Upgrade.Count > 0 && headers.Upgrade != "h2c")
            || HeaderRules.IsEventStream(headers.Accept)
            || context.Features.Get<IHttpRequestBodyDetectionFeature>()?.CanHaveBody == true
            || headers.IfMatch.Count + headers.IfUnmodifiedSince.Count > 0)
        {
            return CacheUse.Bypass;
        }
        return (obeyRequest ? new CacheControl(headers) : null) switch
        {
            { } control when control.HasAny("no-store") => CacheUse.Bypass,
            { } control when control.HasAny("no-cache") || control.Duration("max-age") == TimeSpan.Zero => CacheUse.Reload,
            { IsEmpty: true } when headers.Pragma == "no-cache" => CacheUse.Reload,
            _ => headers.Range.Count > 0 ? CacheUse.ReadOnly : CacheUse.Normal,
        };
    }

    // RFC 9111, section 4.4.
    private static async Task PurgeAsync(HttpResponse response, Page page, FlightGroup flights)
    {
        PageWriter.AddStatus(response.Headers, "fwd=method");
        if (response.StatusCode is < 200 or >= 400)
        {
            return;
        }
        Page?[] pages = [page, page.Resolve(response.Headers.Location), page.Resolve(response.Headers.ContentLocation)];
        var tags = pages.OfType<Page>().Where(other => other.Host == page.Host && other.Fits).Select(other => other.Tag).Distinct();
        await flights.WriteAsync(async ct =>
        {
            await flights.Client.InvalidateAsync(tags: tags, cancellationToken: ct);
            return true;
        });
    }
}
