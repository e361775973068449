using System.Collections.Concurrent;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Timeouts;
using Microsoft.Extensions.Primitives;
using Microsoft.Net.Http.Headers;

namespace Penstock;

/// <summary>The tags that a handler gives its response by a call.</summary>
internal sealed class ResponseTags(IEnumerable<string> tags) : ConcurrentBag<string>(tags);

/// <summary>One run of the handler on behalf of everyone who wants the page.</summary>
internal sealed class PageLoad(PageVisit visit, FillClaim claim, PageEntry? previous)
    : ResponseRecorder(visit.Context, visit.Cache.Options.MaxResponseSize), IDisposable
{
    // An answer that ends within this time is held although its handler flushes, as serializers and views do.
    private static readonly TimeSpan FlushGrace = TimeSpan.FromMilliseconds(100);

    private readonly ResponseCacheOptions _options = visit.Cache.Options;
    private readonly TimeProvider _time = visit.Cache.Time;
    private readonly ResponseTags _tags = new(visit.Cache.Options.Tags);
    private readonly CancellationToken _hangUp = visit.Context.RequestAborted;

    // Timers may still reach this after the load, so it is left to the collector.
    private readonly CancellationTokenSource _stop = new();

    private Verdict _verdict;
    private Terms? _terms;
    private long _answerStarted;
    private ITimer? _endlessStream;
    private CancellationTokenRegistration _reattached;

    private enum Verdict
    {
        /// <summary>Hold the answer, and store it once it is complete.</summary>
        Store,

        /// <summary>A 304: store the previous copy anew.</summary>
        Confirm,

        /// <summary>It is for this client alone.</summary>
        Pass,

        /// <summary>An error, which the client gets.</summary>
        Fail,

        /// <summary>An error, for which the previous copy stands in.</summary>
        Cover,
    }

    protected override bool HidesOuterHeaders => true;

    protected override bool ShouldStream => _verdict switch
    {
        Verdict.Pass or Verdict.Fail => !HasReturned || IsTooLarge,
        Verdict.Store => WantsToStream && !HasReturned && _time.GetElapsedTime(_answerStarted) > FlushGrace,
        _ => false,
    };

    private bool CanCover => _verdict == Verdict.Cover || (!IsStreaming && previous?.CoversError(_time.GetUtcNow()) == true);

    private string Forwarded => previous is null ? "fwd=miss" : "fwd=stale";

    public void Dispose()
    {
        _endlessStream?.Dispose();
        _reattached.Dispose();
    }

    public async Task RunAsync()
    {
        // Others wait for this answer, so the client's hanging up does not end it. A timeout that the service set does.
        using var onTimeout = (Context.Features.Get<IHttpRequestTimeoutFeature>()?.RequestTimeoutToken ?? default).Register(_stop.Cancel);
        using var overdue = After(_options.LoadTimeout, FailAsync);
        Context.Features.Set(_tags);
        try
        {
            await AskHandlerAsync();
        }
        catch (Exception e)
        {
            await claim.FailAsync();
            if (!CanCover)
            {
                visit.Report("failed");
                throw;
            }
            visit.Cache.Reporter.Report(FlightGroup.Kind, "failed", e);
            _verdict = Verdict.Cover;
        }
        if (_verdict == Verdict.Store && (IsBroken || _stop.IsCancellationRequested))
        {
            _verdict = CanCover ? Verdict.Cover : Verdict.Fail;
        }
        if (_verdict is Verdict.Cover or Verdict.Fail)
        {
            await claim.FailAsync();
        }
        await ConcludeAsync();
    }

    // The verdict comes as soon as the headers are known, so that nobody waits for a body that they will not get.
    protected override async ValueTask OnStartedAsync()
    {
        _answerStarted = _time.GetTimestamp();
        PageWriter.AddStatus(Headers, Forwarded);
        if (StatusCode == StatusCodes.Status304NotModified && Validators.Condition(previous?.Response) is not null)
        {
            _verdict = Verdict.Confirm;
        }
        else if (Terms.IsFailure(StatusCode))
        {
            _verdict = CanCover ? Verdict.Cover : Verdict.Fail;
            Reattach(); // the claim lasts until the handler ends, so that runs do not overlap
        }
        else if (!Judge(StatusCode, OwnHeaders))
        {
            _verdict = Verdict.Pass;
            await PassAsync(Marker(OwnHeaders));
        }
        else if (!HasReturned)
        {
            // A stream may never end, so its waiters are let go before their time is up.
            var marker = Marker(OwnHeaders);
            _endlessStream = After(_options.Wait / 2, () => WantsToStream ? PassAsync(marker) : Task.CompletedTask);
        }
    }

    protected override async ValueTask OnTooLargeAsync()
    {
        if (_verdict == Verdict.Store)
        {
            _verdict = Verdict.Pass;
            await PassAsync(Marker(OwnHeaders));
        }
    }

    // The handler is asked for the whole response, unless the previous copy is still current.
    private async Task AskHandlerAsync()
    {
        var headers = Context.Request.Headers;
        var asked = Validators.RequestHeaders.ToDictionary(name => name, name => headers[name]);
        foreach (var name in asked.Keys)
        {
            headers.Remove(name);
        }
        if (Validators.Condition(previous?.Response) is var (condition, value))
        {
            headers[condition] = value;
        }
        try
        {
            await RunAsync(visit.Handler, _stop.Token);
        }
        finally
        {
            foreach (var (name, values) in asked)
            {
                headers[name] = values;
            }
        }
    }

    private async Task ConcludeAsync()
    {
        switch (_verdict)
        {
            case Verdict.Store:
                await StoreAsync(ToResponse() with { Headers = OwnHeaders }, "miss", Forwarded);
                break;
            case Verdict.Confirm:
                var confirmed = Validators.Freshen(previous!.Response!, OwnHeaders);
                if (!Judge(confirmed.Status, confirmed.Headers))
                {
                    await PassAsync(Marker(confirmed.Headers)); // that ends the claim, so the copy goes to this client alone
                }
                Array.ForEach(previous.Tags, _tags.Add);
                await StoreAsync(confirmed, "revalidated", "fwd=stale; fwd-status=304");
                break;
            case Verdict.Cover:
                var status = HasStarted && Terms.IsFailure(StatusCode) ? $"; fwd-status={StatusCode}" : "";
                Discard();
                await visit.ServeAsync(previous!, "stale_if_error", $"fwd=stale{status}; detail=stale-if-error");
                break;
            default:
                visit.Report(_verdict == Verdict.Pass ? "miss" : "failed");
                await FinishAsync();
                break;
        }
    }

    private async Task StoreAsync(StoredResponse response, string outcome, string status)
    {
        var given = _tags.Concat(response.Headers[PageWriter.TagHeader].Members());
        string[] tags = [.. given.Where(tag => tag != "").Distinct().Order(StringComparer.Ordinal)];
        if (!CacheOptions.AreStorable(tags))
        {
            // Stored without its tags, it would survive their purge.
            visit.Cache.Reporter.Report(FlightGroup.Kind, "store_error", new InvalidOperationException(CacheOptions.TagRule));
            await PassAsync(Marker(response.Headers));
        }

        var entry = ToEntry(response, tags);
        var terms = _terms!.ToItem(canRevalidate: Validators.Condition(entry.Response) is not null, [.. tags, visit.Page.Tag]);
        var stored = await claim.FillAsync(entry.Encode(), terms);
        if (IsStreaming)
        {
            visit.Report(outcome);
            await FinishAsync();
            return;
        }
        Discard();
        Headers.SetCookie = StringValues.Concat(Headers.SetCookie, OwnHeaders.SetCookie);
        await visit.ServeAsync(entry, outcome, stored ? status + "; stored" : status);
    }

    private PageEntry ToEntry(StoredResponse response, string[] tags)
    {
        var (now, request, headers) = (_time.GetUtcNow(), Context.Request, HeaderRules.Storable(response.Headers));
        headers.Remove("Age");
        headers.Remove(PageWriter.TagHeader);
        headers.TryAdd("Date", HeaderUtilities.FormatDate(now));
        if (HttpMethods.IsHead(request.Method))
        {
            headers.ContentLength = response.Headers.ContentLength;
        }
        else if (response.Status == StatusCodes.Status200OK && headers.ETag.Count == 0)
        {
            headers.ETag = Validators.MakeTag(response.Body.Span);
        }

        // An encoded body varies by Accept-Encoding whether or not the handler says so.
        var vary = Variants.Names(headers.ContentEncoding.Count > 0 ? StringValues.Concat(headers.Vary, "Accept-Encoding") : headers.Vary);
        return new PageEntry(_terms!.Public ? Audiences.Anyone : Audiences.Anonymous, vary, Variants.Of(vary, request.Headers))
        {
            Response = response with { Headers = headers },
            Born = now - _terms.Age,
            Lifetime = _terms.Lifetime,
            StaleIfError = _terms.StaleIfError,
            Tags = tags,
        };
    }

    private bool Judge(int status, IHeaderDictionary headers)
    {
        _terms = Terms.Judge(status, headers, visit.Audience, _options, _time.GetUtcNow());

        // The scheme is no part of the key, so a stored redirect from http to https would be an endless loop.
        return _terms.Storable && !(status is >= 300 and < 400 && visit.Page.Resolve(headers.Location) == visit.Page);
    }

    private byte[] Marker(IHeaderDictionary headers)
    {
        var vary = headers.Vary.Members().Contains("*") ? [] : Variants.Names(headers.Vary);
        return new PageEntry(visit.Audience, vary, Variants.Of(vary, Context.Request.Headers)).Encode();
    }

    // Releases the waiters to run side by side. Like FailAsync it may be called by a timer, so it leaves the context alone.
    private async Task PassAsync(byte[] marker)
    {
        await claim.FillAsync(marker, new CacheItem(default, _options.PassTtl));
        Reattach();
    }

    private async Task FailAsync()
    {
        await claim.FailAsync();
        Reattach();
    }

    // Ends the handler with its own request, now that nobody else waits for it.
    private void Reattach()
    {
        if (visit.IsBackground)
        {
            _stop.Cancel();
        }
        else if (_reattached == default)
        {
            _reattached = _hangUp.Register(_stop.Cancel);
        }
    }

    private ITimer After(TimeSpan delay, Func<Task> act) => _time.CreateTimer(_ => act(), null, delay, Timeout.InfiniteTimeSpan);
}
