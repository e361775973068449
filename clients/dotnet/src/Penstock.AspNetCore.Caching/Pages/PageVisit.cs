using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Localization;
using Microsoft.AspNetCore.Localization.Routing;

namespace Penstock;

/// <summary>One request's way through the cache, by the lookup of the shared format.</summary>
internal sealed class PageVisit(PageCache cache, HttpContext context, RequestDelegate handler, PageSite site, string audience)
{
    private const int MaxHops = 4;

    private int _hops;
    private string? _start;

    public PageCache Cache => cache;

    public HttpContext Context => context;

    public RequestDelegate Handler => handler;

    public PageSite Site => site;

    /// <summary>A request without one bypasses the cache.</summary>
    public PipelineEdge Edge => context.Features.GetRequiredFeature<PipelineEdge>();

    public string Audience => audience;

    /// <summary>Tells which headers are credentials. Null if the caller is known.</summary>
    public Credentials? Credentials { get; init; }

    /// <summary>The tenant whose own pages the endpoint stores, if it says so.</summary>
    public required string Owner { get; init; }

    /// <summary>Null if the key leaves nothing out of this request.</summary>
    public NarrowedRequest? Narrowed { get; init; }

    /// <summary>Moves on with each redirect.</summary>
    public required string Key { get; set; }

    /// <summary>Whether this is a refresh, which has no client.</summary>
    public bool IsBackground { get; private set; }

    public async Task RunAsync(CacheUse use)
    {
        _start = Key;
        context.Features.Get<PipelineEdge>()?.OnSending.Push(CompleteVaryAsync);
        if (context.Features.Get<Refresh>() is { } refresh)
        {
            await RebuildAsync(refresh);
            return;
        }
        context.Features.Set(HandlerSkipped.Cached); // until a load or a bypass runs it
        if (use == CacheUse.Bypass)
        {
            await BypassAsync();
            return;
        }
        if (HttpMethods.IsHead(context.Request.Method) && await AnswerHeadFromGetAsync(use))
        {
            return;
        }
        var turn = new Turn();
        while (!await LookUpAsync(use, turn))
        {
            // The request was redirected to another key while it waited.
        }
    }

    public Task ServeAsync(PageEntry entry, string outcome, string status)
    {
        Report(outcome);
        return PageWriter.WriteAsync(context, entry, status, cache.Time.GetUtcNow());
    }

    public void Report(string outcome, Exception? failure = null) => cache.Reporter.Report(
        FlightGroup.Kind, !IsBackground ? outcome : outcome is "miss" or "revalidated" ? "refreshed" : "refresh_failed", failure);

    private Task CompleteVaryAsync()
    {
        HandlerInputs.AddVary(context.Response.Headers, cache.Options.Vary);

        // Our key has the culture, but a cache further out knows only the headers that may have chosen it.
        if (context.Features.Get<IRequestCultureFeature>() is { Provider: not (QueryStringRequestCultureProvider or RouteDataRequestCultureProvider) })
        {
            HandlerInputs.AddVary(context.Response.Headers, ["Accept-Language", "Cookie"]);
        }

        // Compression and CORS add lines of their own, and nginx before 1.23 obeys only the last.
        if (context.Response.Headers is { Vary.Count: > 1 } headers)
        {
            headers.Vary = headers.Joined("Vary");
        }
        return Task.CompletedTask;
    }

    // The request is not turned into a GET, since routing has chosen the handler by its method.
    private async Task<bool> AnswerHeadFromGetAsync(CacheUse use)
    {
        if (await PeekAsync() is ({ IsMarker: false } entry, not EntryState.Miss and var state) && use != CacheUse.Reload)
        {
            await ServeStoredAsync(entry, state);
            return true;
        }
        (Key, _hops) = (_start + ":head", 0);
        return false;
    }

    /// <returns>Whether the request has been answered.</returns>
    private async Task<bool> LookUpAsync(CacheUse use, Turn turn)
    {
        var (entry, state) = await PeekAsync();
        var usable = state == EntryState.Miss ? null : entry;
        if (_hops >= MaxHops || (usable?.IsMarker ?? use == CacheUse.ReadOnly))
        {
            await BypassAsync();
            return true;
        }
        if (usable is not null && use != CacheUse.Reload)
        {
            if (state == EntryState.Hit || !await RefreshAsync())
            {
                await ServeStoredAsync(usable, state);
            }
            return true;
        }
        turn.Refresh = state != EntryState.Miss; // a reload, or a value that is no entry
        turn.HasFallback = entry?.CoversError(cache.Time.GetUtcNow()) == true;
        return await AwaitAsync(turn, entry);
    }

    /// <summary>Follows redirects to the entry for this request. That is an outdated copy if the state is a miss.</summary>
    private async Task<(PageEntry? Entry, EntryState State)> PeekAsync()
    {
        while (_hops < MaxHops)
        {
            var found = await cache.Flights.PeekAsync(Key);
            if (!InFlight.TrySend(context, found.Value))
            {
                _hops = MaxHops; // which bypasses the cache: the handler's answer is streamed, and takes no room
                break;
            }
            if (PageEntry.Parse(found.Value) is var entry && !Redirected(entry))
            {
                return (entry, found.State);
            }
        }
        return (null, EntryState.Miss);
    }

    private bool Redirected(PageEntry? entry)
    {
        if (entry?.Redirect(audience, context.Request.Headers) is not { } suffix)
        {
            return false;
        }
        Key += suffix;
        _hops++;
        return true;
    }

    private async Task<bool> AwaitAsync(Turn turn, PageEntry? kept)
    {
        var (value, claim) = await cache.Flights.AwaitAsync(Key, turn, context.RequestAborted);
        if (claim is not null)
        {
            await using (claim)
            {
                return await LoadAsync(claim);
            }
        }

        var entry = PageEntry.Parse(value);
        if (Redirected(entry))
        {
            return false;
        }
        await (value is null ? GiveUpAsync(kept)
            : entry is { IsMarker: false } ? ServeAsync(entry, "collapsed", "fwd=miss; collapsed")
            : BypassAsync());
        return true;
    }

    /// <returns>False if the key turns out to hold another variant, and so nothing was loaded.</returns>
    private async Task<bool> LoadAsync(FillClaim claim)
    {
        var previous = PageEntry.Parse(claim.Previous);
        if (Redirected(previous))
        {
            return false;
        }
        context.Features.Set<HandlerSkipped>(null);
        using var load = new PageLoad(this, claim, previous);
        await load.RunAsync();
        return true;
    }

    private Task GiveUpAsync(PageEntry? kept)
    {
        if (kept?.CoversError(cache.Time.GetUtcNow()) == true)
        {
            return ServeAsync(kept, "stale_if_error", "fwd=stale; collapsed; detail=stale-if-error");
        }
        Report("busy");
        context.Features.Set(HandlerSkipped.Instance);
        PageWriter.AddStatus(context.Response.Headers, "fwd=miss; detail=busy");
        return Problem.CacheBusy.Saying("Another request is building it. Try again.").Soon().WriteAsync(context.Response);
    }

    /// <summary>Sees to it that a stale entry is rebuilt.</summary>
    /// <returns>Whether doing so has answered the request.</returns>
    private async Task<bool> RefreshAsync()
    {
        var answered = false;
        if (cache.Options.ForegroundRefresh)
        {
            await cache.Flights.RefreshAsync(Key, async claim => answered = await LoadAsync(claim));
        }
        else
        {
            // Without this request's async-local values, which the middleware sets anew.
            ThreadPool.UnsafeQueueUserWorkItem(request => _ = RefreshInBackgroundAsync(request), Edge.Request, preferLocal: false);
        }
        return answered;
    }

    private async Task RefreshInBackgroundAsync(RequestCopy request)
    {
        try
        {
            await cache.Flights.RefreshAsync(Key, async claim =>
            {
                var (features, refresh) = (new FeatureCollection(), new Refresh(_start!, audience, Key, claim));
                features.Set(refresh);
                features.Set(new SkipTo(typeof(CacheMiddleware)));
                await request.RunAsync(features);
                if (!refresh.Began)
                {
                    throw new InvalidOperationException("Middleware treated the copy of a request differently. Set ForegroundRefresh.");
                }
            });
        }
        catch (Exception e)
        {
            cache.Reporter.Report(FlightGroup.Kind, "refresh_failed", e);
        }
    }

    // The copy may have become someone else's request on its way here, as when its token has expired.
    private async Task RebuildAsync(Refresh refresh)
    {
        if ((Key, audience) == (refresh.Start, refresh.Audience))
        {
            context.Features.Set<SkipTo>(null);
            (Key, IsBackground, refresh.Began) = (refresh.Key, true, true);
            await LoadAsync(refresh.Claim);
        }
    }

    private Task ServeStoredAsync(PageEntry entry, EntryState state)
    {
        var ttl = (long)Math.Floor((entry.Lifetime - (cache.Time.GetUtcNow() - entry.Born)).TotalSeconds);
        return ServeAsync(entry, state == EntryState.Stale ? "stale" : "hit", FormattableString.Invariant($"hit; ttl={ttl}"));
    }

    private Task BypassAsync()
    {
        Report("bypass");
        Narrowed?.Dispose(); // nothing is stored, so the handler gets all that was sent
        context.Features.Set<HandlerSkipped>(null);
        context.Response.OnStarting(() =>
        {
            PageWriter.AddStatus(context.Response.Headers, "fwd=bypass");
            return Task.CompletedTask;
        });
        return Credentials is not null && context.Features.Get<PipelineEdge>() is { } edge ? WatchAsync(edge) : handler(context);
    }

    // A cache further out must learn what the page depends on, just as when it is loaded. That of a known caller is private anyway.
    private Task WatchAsync(PipelineEdge edge)
    {
        var inputs = new HandlerInputs(context, Credentials);
        edge.OnSending.Push(() =>
        {
            inputs.AddVary(context.Response.Headers);
            if (inputs.IsPersonal)
            {
                PageWriter.MakePrivate(context.Response.Headers);
            }
            return Task.CompletedTask;
        });
        return inputs.WatchAsync(() => handler(context));
    }

    /// <summary>A feature of the copy of a request, which is to rebuild the entry under Key that its lookup found from Start.</summary>
    private sealed record Refresh(string Start, string Audience, string Key, FillClaim Claim)
    {
        public bool Began { get; set; }
    }
}
