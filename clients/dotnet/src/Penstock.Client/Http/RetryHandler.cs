using System.Net.Http.Json;
using System.Runtime.ExceptionServices;

namespace Penstock.Http;

/// <summary>
/// Gives each request other than GET, HEAD, OPTIONS and TRACE an Idempotency-Key, unless it has one, and retries with
/// that key. It obeys Retry-After, and adds a random pause that grows. When it gives up, the caller gets the last answer
/// or exception. If that would hide that the request may have run, it gets an <see cref="OutcomeUnknownException"/>.
/// </summary>
/// <param name="timeProvider">In place of the system's clock.</param>
public sealed class RetryHandler(TimeProvider? timeProvider = null) : DelegatingHandler
{
    private const string KeyHeader = "Idempotency-Key";
    private const int MaxBuffered = 1 << 20;
    private const int RetryPrice = 5;
    private const int RetryBurst = 100;

    private readonly TimeProvider _time = timeProvider ?? TimeProvider.System;
    private readonly Lock _gate = new();
    private int _debt;

    /// <summary>Says that the service runs a request at most once for each key. Only then is a request repeated that may have run.</summary>
    public bool HonorsKeys { get; init; }

    /// <summary>The most that one request gets.</summary>
    public int Attempts
    {
        get;
        init => field = value > 0 ? value : throw new ArgumentOutOfRangeException(nameof(Attempts), "It must be at least 1.");
    } = 8;

    /// <summary>How long after the first attempt another may begin.</summary>
    public TimeSpan Budget
    {
        get;
        init => field = value > TimeSpan.Zero && value <= TimeSpan.FromDays(1) ? value : throw new ArgumentOutOfRangeException(nameof(Budget), "It must be positive, and at most a day.");
    } = TimeSpan.FromSeconds(30);

    /// <inheritdoc/>
    protected override HttpResponseMessage Send(HttpRequestMessage request, CancellationToken cancellationToken) =>
        SendAsync(request, cancellationToken).GetAwaiter().GetResult();

    /// <inheritdoc/>
    protected override async Task<HttpResponseMessage> SendAsync(HttpRequestMessage request, CancellationToken cancellationToken)
    {
        ArgumentNullException.ThrowIfNull(request);
        var key = TakeKey(request);
        var attempts = await CanResendAsync(request.Content, cancellationToken).ConfigureAwait(false) ? Attempts : 1;
        var (began, doubt, repeatable) = (_time.GetTimestamp(), false, HonorsKeys || key is null);
        for (var (n, backoff) = (1, 0.2); ; (n, backoff) = (n + 1, Math.Min(2 * backoff, 10)))
        {
            var last = await RetryAttempt.MakeAsync(request, base.SendAsync, _time, cancellationToken).ConfigureAwait(false);
            doubt |= last.Failure is ProblemException { Type: ProblemTypes.InProgress };
            if (last is { Transient: false, Response: not null } && !(doubt && last.Refused))
            {
                Charge(-1);
                return last.Response;
            }
            var pause = last.Wait + TimeSpan.FromSeconds(backoff * (1 + Random.Shared.NextDouble()) / 2);
            if (!last.Transient || (last.MayHaveRun && !repeatable) || n == attempts || _time.GetElapsedTime(began) + pause >= Budget
                || (last.Wait == TimeSpan.Zero && !Charge(RetryPrice)))
            {
                if (key is not null && (doubt || (last.MayHaveRun && last.Response is null)))
                {
                    last.Response?.Dispose();
                    throw new OutcomeUnknownException(key, last.Failure!);
                }
                if (last.Response is null)
                {
                    ExceptionDispatchInfo.Throw(last.Failure!);
                }
                return last.Response;
            }
            doubt |= last.MayHaveRun;
            last.Response?.Dispose();
            await Task.Delay(pause, _time, cancellationToken).ConfigureAwait(false);
        }
    }

    // The key stays on the request, where a caller that has timed out can find it.
    private static string? TakeKey(HttpRequestMessage request)
    {
        if (request.Method.Method.ToUpperInvariant() is "GET" or "HEAD" or "OPTIONS" or "TRACE")
        {
            return null;
        }
        // When a connection closes without an answer, SocketsHttpHandler resends any request that has no content.
        request.Content ??= new ByteArrayContent([]);
        if (!request.Headers.Contains(KeyHeader))
        {
            request.Headers.Add(KeyHeader, Guid.NewGuid().ToString());
        }
        return request.Headers.GetValues(KeyHeader).First();
    }

    private static async Task<bool> CanResendAsync(HttpContent? content, CancellationToken cancellationToken)
    {
        if (content is null or ByteArrayContent or ReadOnlyMemoryContent)
        {
            return true;
        }
        if (content is not JsonContent && content.Headers.ContentLength is null or > MaxBuffered)
        {
            return false;
        }
        await content.LoadIntoBufferAsync(cancellationToken).ConfigureAwait(false);
        return true;
    }

    // Keeps retries that the service did not ask for from multiplying its load: after a burst of them, it takes five final answers to earn another.
    private bool Charge(int price)
    {
        lock (_gate)
        {
            var affordable = _debt + price <= RetryBurst * RetryPrice;
            _debt = affordable ? Math.Max(_debt + price, 0) : _debt;
            return affordable;
        }
    }
}
