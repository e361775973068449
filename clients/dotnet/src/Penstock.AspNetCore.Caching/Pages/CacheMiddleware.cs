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
}

/// <summary>What the requests for one endpoint share.</summary>
internal sealed record PageCache(ResponseCacheOptions Options, FlightGroup Flights, Reporter Reporter, Access Access)
{
    /// <summary>False for an endpoint without a cache, whose writes can still invalidate groups.</summary>
    public bool Stores { get; init; } = true;

    public KeyRules Rules { get; } = new(Options);

    public TimeProvider Time => Flights.Client.Time;

    /// <summary>Whether the endpoint says that each tenant's pages are its own.</summary>
    public bool IsDivided => Options.PerTenant || Options.PerCaller;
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

    private PageCache Uncached =>
        field ??= new(defaults.Value, new FlightGroup(client, defaults.Value, reporter), reporter, Access.Open) { Stores = false };

    /// <summary>Whether any endpoint is cached.</summary>
    public bool IsInUse { get; private set; }

    private static (string Formats, string Texts) Culture => (CultureInfo.CurrentCulture.Name, CultureInfo.CurrentUICulture.Name);

    protected override PageCache? Plan(EndpointMetadataCollection metadata)
    {
        if (metadata.GetMetadata<DisableCacheAttribute>() is not null || metadata.Configure(defaults.Value.Copy(), static o => o.Validate()) is not { } options)
        {
            return Uncached;
        }
        IsInUse = true;
        return new PageCache(options, new FlightGroup(client, options, reporter), reporter, metadata.GetAccess());
    }

    protected override Task InvokeAsync(HttpContext context, RequestDelegate next, PageCache plan)
    {
        if (context.Request.IsRead() || context.Request.Method is "OPTIONS" or "TRACE" or "CONNECT" or "QUERY")
        {
            return plan.Stores ? ReadAsync(context, next, plan) : next(context);
        }
        return WriteAsync(context, next, plan);
    }

    // It purges before the client hears of its write, so that its next read sees it.
    private async Task WriteAsync(HttpContext context, RequestDelegate next, PageCache plan)
    {
        var (site, writer) = (PageSite.Of(context.Request), plan is { Stores: true, IsDivided: true } ? requester.Of(context).Tenant : "");
        var response = context.Response;
        response.OnStarting(() =>
        {
            if (plan.Stores)
            {
                PageWriter.AddStatus(response.Headers, "fwd=method");
            }
            return PurgeAsync(response.StatusCode, response.Headers, site, writer, plan);
        });
        try
        {
            await next(context);
        }
        catch when (!response.HasStarted)
        {
            // The server's own 500 calls no callback, and an error handler clears the headers.
            await PurgeAsync(StatusCodes.Status500InternalServerError, response.Headers, site, writer, plan);
            throw;
        }
    }

    private async Task ReadAsync(HttpContext context, RequestDelegate next, PageCache plan)
    {
        var (who, edge, options) = (requester.Of(context), context.Features.Get<PipelineEdge>(), plan.Options);
        var known = who.Caller.Length > 0 || context.SignedIn().Any() || await RequiresAuthorizationAsync(plan.Access);
        if ((known || who.Tenant.Length > 0 || plan.IsDivided || options.Key is not null) && context.Request.IsRead())
        {
            KeepPrivate(context.Response, edge);
        }

        using var narrowed = NarrowedRequest.Of(context, plan.Rules);
        var site = PageSite.Of(context.Request);
        var credentials = requester.Credentials.ArePresent(context) || narrowed?.HidCredential == true;
        var scope = PageScope.Of(who, known, credentials, options.PerCaller, options.PerTenant && plan.Access != Access.Filter);
        var use = scope is null || edge is null || !site.Page.Fits ? CacheUse.Bypass : Classify(context, options.AllowNoCache);
        var visit = new PageVisit(plan, context, next, site, scope?.Audience ?? "")
        {
            Key = use == CacheUse.Bypass ? "" : scope!.Key(site.Page, site.Digest()) + OwnSuffix(context, plan) + CultureSuffix(context),
            Credentials = known ? null : requester.Credentials,
            Owner = plan.IsDivided ? who.Tenant : "",
            Narrowed = narrowed,
        };
        await visit.RunAsync(use != CacheUse.Bypass && invalidations.AreOwed ? CacheUse.Reload : use);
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

    private static string OwnSuffix(HttpContext context, PageCache plan) =>
        plan.Rules.Suffix(context.Request.Headers, plan.Options.Key is { } key ? key(context) ?? "" : null);

    // Earlier middleware may have chosen the culture by a header, a cookie or the user's profile.
    private string CultureSuffix(HttpContext context) => Culture == _processCulture && context.Features.Get<IRequestCultureFeature>() is null
        ? ""
        : $":culture-{KeyPart.Escape($"{Culture.Formats},{Culture.Texts}")}";

    private static CacheUse Classify(HttpContext context, bool obeyRequest)
    {
        // Some clients offer h2c with every plain request. The key does not cover a body, and only the handler can judge If-Match.
        var headers = context.Request.Headers;
        if (!context.Request.IsRead()
            || (headers.Upgrade.Count > 0 && headers.Upgrade != "h2c")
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

    private async Task PurgeAsync(int status, IHeaderDictionary response, PageSite site, string writer, PageCache plan)
    {
        var changed = site.GroupTags(PageTags.Groups(response[PageTags.InvalidationHeader]));

        // Every write fails in an outage, which is when the old copy is needed.
        var spared = status >= StatusCodes.Status500InternalServerError && plan.Options.StaleIfError > TimeSpan.Zero;
        if (plan.Stores && !spared)
        {
            changed = changed.Concat(site.Invalidated(writer, status, response));
        }

        // A tag that is too long for any entry would make the server refuse them all.
        if (changed.Where(CacheOptions.IsStorable).ToArray() is { Length: > 0 } tags)
        {
            await plan.Flights.WriteAsync(async ct =>
            {
                await invalidations.SendAsync([], tags, ct);
                return true;
            });
        }
    }
}
