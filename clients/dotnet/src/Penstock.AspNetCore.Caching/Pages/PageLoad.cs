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

    // How many copies of a page exist while it is stored.
    private const int FillCopies = 3;

    private readonly ResponseCacheOptions _options = visit.Cache.Options;
    private readonly TimeProvider _time = visit.Cache.Time;
    private readonly ResponseTags _tags = new(visit.Cache.Options.Tags);
    private readonly HandlerInputs _inputs = new(visit.Context, visit.Credentials);
    private readonly CancellationToken _hangUp = visit.Context.RequestAborted;

    // Timers may still reach this after the load, so it is left to the collector.
    private readonly CancellationTokenSource _stop = new();

    private Pool.Hold? _room;
    private bool _noRoom;
    private Verdict _verdict;
    private Terms? _terms;
    private IHeaderDictionary? _sent;
    private Func<Task>? _fillOnSending;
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
        _room?.Dispose();
    }

    public async Task RunAsync()
    {
        // Others wait for this answer, so the client's hanging up does not end it. A timeout that the service set does.
        using var onTimeout = (Context.Features.Get<IHttpRequestTimeoutFeature>()?.RequestTimeoutToken ?? default).Register(_stop.Cancel);
        using var overdue = After(_options.LoadTimeout, FailAsync);
        Context.Features.Set(_tags);
        visit.Edge.OnSending.Push(OnSendingAsync);
        try
        {
            await AskHandlerAsync();
        }
        catch (Exception e)
        {
            await claim.FailAsync();
            if (visit.IsBackground)
            {
                visit.Report("failed", e);
                return;
            }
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
        _inputs.AddVary(Headers);
        _inputs.AddVary(OwnHeaders);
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

    protected override bool HasRoom(long size)
    {
        _room ??= new(InFlight.Pages, InFlight.ClientOf(Context));
        _noRoom = _verdict == Verdict.Store && !_room.Try(FillCopies * size);
        if (_noRoom)
        {
            InFlight.Pages.Refuse(Context);
        }
        return !_noRoom;
    }

    protected override async ValueTask OnTooLargeAsync()
    {
        if (_verdict == Verdict.Store)
        {
            _verdict = Verdict.Pass;
            await (_noRoom ? FailAsync() : PassAsync(Marker(OwnHeaders))); // the next request may find room
        }
    }

    private Task OnSendingAsync()
    {
        if (_inputs.IsPersonal)
        {
            PageWriter.MakePrivate(Headers);
        }
        _sent = Headers.Copy();
        return _fillOnSending?.Invoke() ?? Task.CompletedTask;
    }

    // The handler is asked for the whole response, unless the previous copy is still current.
    private Task AskHandlerAsync()
    {
        foreach (var name in Validators.RequestHeaders)
        {
            _inputs.Headers.Remove(name);
        }
        if (Validators.Condition(previous?.Response) is var (condition, value))
        {
            _inputs.Headers[condition] = value;
        }
        return _inputs.WatchAsync(() => RunAsync(visit.Handler, _stop.Token));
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
                HandlerInputs.AddVary(confirmed.Headers, previous.Response!.Headers.Vary.Members());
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
        _inputs.AddVary(response.Headers);
        var entry = ToEntry(response, tags);
        if (_sent is not null)
        {
            await FillAsync(entry, _sent);
        }
        else
        {
            // Outer middleware may add a cookie or a Cache-Control until the answer leaves, which can be after this returns.
            claim.Keep();
            Context.Response.OnCompleted(claim.FailAsync);
            _fillOnSending = async () =>
            {
                if (await FillAsync(entry, _sent!) && !IsStreaming)
                {
                    PageWriter.ExtendStatus(Headers, status, "; stored");
                }
            };
        }

        if (IsStreaming)
        {
            visit.Report(outcome);
            await FinishAsync();
            return;
        }
        Discard();
        PageWriter.AddUnstored(Headers, OwnHeaders);
        await visit.ServeAsync(entry, outcome, status);
    }

    // What outer middleware has done to the headers can only restrict the handler's terms.
    private async Task<bool> FillAsync(PageEntry entry, IHeaderDictionary sent)
    {
        var terms = _terms!.Within(Terms.Judge(entry.Response!.Status, sent, visit.Audience, _options, _time.GetUtcNow()));

        // The stored body is from before outer compression, and the key has the origin.
        string[] vary = [.. Variants.Names(sent.Vary).Except(["accept-encoding", "origin", "*"]).Union(entry.Vary).Order(StringComparer.Ordinal)];
        var groups = PageTags.Groups(StringValues.Concat(entry.Response.Headers[PageTags.GroupsHeader], sent[PageTags.GroupsHeader]));
        var tagsFit = CacheOptions.AreStorable([.. entry.Tags, .. groups]);
        if (!tagsFit)
        {
            // Stored without its tags, it would survive their purge.
            visit.Cache.Reporter.Report(FlightGroup.Kind, "store_error", new InvalidOperationException(CacheOptions.TagRule));
        }
        if (!terms.Storable || _inputs.IsPersonal || !tagsFit)
        {
            await claim.FillAsync(Marker(vary), new CacheItem(default, _options.PassTtl));
            return false;
        }
        entry = entry with
        {
            Audience = terms.Public ? Audiences.Anyone : Audiences.Anonymous,
            Vary = vary,
            Variant = Variants.Of(vary, _inputs.Sent),
            Lifetime = terms.Lifetime,
            StaleIfError = terms.StaleIfError,
        };

        // A public page is the same for everyone, so no tenant owns it.
        string[] tags = [.. entry.Tags, .. visit.Site.Tags(terms.Public ? "" : visit.Owner, visit.Cache.Rules.NarrowsQuery), .. visit.Site.GroupTags(groups)];
        return await claim.FillAsync(entry.Encode(), terms.ToItem(Validators.Condition(entry.Response) is not null, tags));
    }

    private PageEntry ToEntry(StoredResponse response, string[] tags)
    {
        var (now, request, headers) = (_time.GetUtcNow(), Context.Request, HeaderRules.Storable(response.Headers));
        PageWriter.RemoveUnstored(headers);
        headers.TryAdd("Date", HeaderUtilities.FormatDate(now));
        if (HttpMethods.IsHead(request.Method))
        {
            headers.ContentLength = response.Headers.ContentLength;
        }
        else if (response.Status == StatusCodes.Status200OK && headers.ETag.Count == 0)
        {
            headers.ETag = Validators.MakeTag(response.Body.Span);
        }

        var vary = Variants.Names(new([.. headers.Vary, .. Variants.Implied(headers, _inputs.Sent)]));
        return new PageEntry(visit.Audience, vary, "")
        {
            Response = response with { Headers = headers },
            Born = now - _terms!.Age,
            Tags = tags,
        };
    }

    private bool Judge(int status, IHeaderDictionary headers)
    {
        _terms = Terms.Judge(status, headers, visit.Audience, _options, _time.GetUtcNow());

        // A balancer may not pass the scheme on, and then a stored redirect from http to https would be an endless loop.
        return _terms.Storable && !_inputs.IsPersonal && !(status is >= 300 and < 400 && visit.Site.LeadsBack(headers.Location, visit.Cache.Rules));
    }

    private byte[] Marker(IHeaderDictionary headers) => Marker(headers.Vary.Members().Contains("*") ? [] : Variants.Names(headers.Vary));

    private byte[] Marker(string[] vary) => new PageEntry(visit.Audience, vary, Variants.Of(vary, _inputs.Sent)).Encode();

    // Releases the waiters to run concurrently. Like FailAsync it may be called by a timer, so it leaves the context alone.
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
