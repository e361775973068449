using System.Globalization;
using Microsoft.AspNetCore.Authorization;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Localization;
using Microsoft.Extensions.DependencyInjection;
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
internal sealed record PageCache(ResponseCacheOptions Options, FlightGroup Flights, Reporter Reporter, Access Access)
{
    public TimeProvider Time => Flights.Client.Time;
}

/// <summary>A shared cache for GET and HEAD, in which one request among all processes rebuilds a missing response.</summary>
internal sealed class CacheMiddleware(
    PenstockClient client,
    IOptions<ResponseCacheOptions> defaults,
    Requester requester,
    Reporter reporter,
    Invalidations invalidations,
    IServiceProvider services)
    : EndpointMiddleware<PageCache>
{
    private readonly IAuthorizationPolicyProvider? _policies = services.GetService<IAuthorizationPolicyProvider>();
    private readonly (string, string) _processCulture = Culture;

    /// <summary>Whether any endpoint is cached.</summary>
    public bool IsInUse { get; private set; }

    private static (string Formats, string Texts) Culture => (CultureInfo.CurrentCulture.Name, CultureInfo.CurrentUICulture.Name);

    protected override PageCache? Plan(EndpointMetadataCollection metadata)
    {
        if (metadata.GetMetadata<DisableCacheAttribute>() is not null || metadata.Configure(defaults.Value.Copy(), static o => o.Validate()) is not { } options)
        {
            return null;
        }
        IsInUse = true;
        return new PageCache(options, new FlightGroup(client, options, reporter), reporter, metadata.GetAccess());
    }

    protected override async Task InvokeAsync(HttpContext context, RequestDelegate next, PageCache plan)
    {
        var (site, edge) = (PageSite.Of(context.Request), context.Features.Get<PipelineEdge>());
        var use = site.Page.Fits ? Classify(context, plan.Options.AllowNoCache) : CacheUse.Bypass;
        if (use == CacheUse.Unsafe)
        {
            // Before the client hears of its write, so that its next read sees it.
            context.Response.OnStarting(() => PurgeAsync(context.Response, site, plan.Flights));
            await next(context);
            return;
        }

        var who = requester.Of(context);
        var known = who.Caller.Length > 0 || context.SignedIn().Any() || await RequiresAuthorizationAsync(plan.Access);
        if ((known || who.Tenant.Length > 0 || plan.Options.PerTenant || plan.Options.PerCaller) && context.Request.IsRead())
        {
            KeepPrivate(context.Response, edge);
        }
        var scope = PageScope.Of(
            who, known, requester.Credentials.ArePresent(context), plan.Options.PerCaller, plan.Options.PerTenant && plan.Access != Access.Filter);
        var key = scope is null ? "" : scope.Key(site.Page, site.Digest()) + CultureSuffix(context);
        var visit = new PageVisit(plan, context, next, site, scope?.Audience ?? "") { Key = key, Credentials = known ? null : requester.Credentials };
        await visit.RunAsync(use switch
        {
            _ when scope is null || edge is null => CacheUse.Bypass,
            not CacheUse.Bypass when invalidations.Owes(site.Tags) => CacheUse.Reload,
            _ => use,
        });
    }

    private static void KeepPrivate(HttpResponse response, PipelineEdge? edge)
    {
        Action<Func<Task>> onSending = edge is null ? response.OnStarting : edge.OnSending.Push;
        onSending(() =>
        {
            PageWriter.MakePrivate(response.Headers);
            return Task.CompletedTask;
        });
    }

    private async ValueTask<bool> RequiresAuthorizationAsync(Access access) =>
        access == Access.Fallback ? _policies is not null && await _policies.GetFallbackPolicyAsync() is not null : access != Access.Open;

    // Earlier middleware may have chosen the culture by a header, a cookie or the user's profile.
    private string CultureSuffix(HttpContext context) => Culture == _processCulture && context.Features.Get<IRequestCultureFeature>() is null
        ? ""
        : $":culture-{KeyPart.Escape($"{Culture.Formats},{Culture.Texts}")}";

    private static CacheUse Classify(HttpContext context, bool obeyRequest)
    {
        var (method, headers) = (context.Request.Method, context.Request.Headers);
        if (!context.Request.IsRead())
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
        return (obeyRequest ? new CacheControl(headers.CacheControl) : null) switch
        {
            { } control when control.HasAny("no-store") => CacheUse.Bypass,
            { } control when control.HasAny("no-cache") || control.Duration("max-age") == TimeSpan.Zero => CacheUse.Reload,
            { IsEmpty: true } when headers.Pragma == "no-cache" => CacheUse.Reload,
            _ => headers.Range.Count > 0 ? CacheUse.ReadOnly : CacheUse.Normal,
        };
    }

    // RFC 9111, section 4.4.
    private async Task PurgeAsync(HttpResponse response, PageSite site, FlightGroup flights)
    {
        PageWriter.AddStatus(response.Headers, "fwd=method");
        if (response.StatusCode is < 200 or >= 400)
        {
            return;
        }
        string[] tags = [.. site.Tags.Union(site.TagsOf(response.Headers.Location)).Union(site.TagsOf(response.Headers.ContentLocation))];
        await flights.WriteAsync(async ct =>
        {
            await invalidations.SendAsync([], tags, ct);
            return true;
        });
    }
}
