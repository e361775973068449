using System.Net;

namespace Penstock.Http;

/// <summary>Holds outgoing requests to a policy that every process shares.</summary>
/// <remarks>
/// Each request waits for its turn, and holds a permit until its response is read or disposed. A 429 pauses them all for
/// its Retry-After, and is returned. A request that gets no turn throws <see cref="LimitRefusedException"/>, or in an
/// outage <see cref="PenstockException"/>, and is not sent.
/// </remarks>
public sealed class LimitHandler : DelegatingHandler
{
    // For a 429 that does not say how long.
    private static readonly TimeSpan LeastPause = TimeSpan.FromSeconds(1);

    private readonly PenstockClient _client;
    private readonly string _policy;
    private readonly LimitHandlerOptions _options;

    /// <summary>Creates a handler, which needs an <see cref="DelegatingHandler.InnerHandler"/>.</summary>
    /// <param name="client">The client of the server.</param>
    /// <param name="policy">A policy of the server or, with <see cref="LimitHandlerOptions.Limits"/>, only the name of their counters.</param>
    /// <param name="options">What to charge, and how long to wait.</param>
    /// <exception cref="ArgumentException">An option is out of range.</exception>
    public LimitHandler(PenstockClient client, string policy, LimitHandlerOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(client);
        ArgumentException.ThrowIfNullOrEmpty(policy);
        (_client, _policy, _options) = (client, policy, options ?? new());
        _options.Check().ThrowIfFailed(nameof(options));
    }

    /// <inheritdoc/>
    protected override Task<HttpResponseMessage> SendAsync(HttpRequestMessage request, CancellationToken cancellationToken) =>
        SendInTurnAsync(request, () => base.SendAsync(request, cancellationToken), cancellationToken);

    /// <inheritdoc/>
    protected override HttpResponseMessage Send(HttpRequestMessage request, CancellationToken cancellationToken) =>
        SendInTurnAsync(request, () => Task.FromResult(base.Send(request, cancellationToken)), cancellationToken).GetAwaiter().GetResult();

    private async Task<HttpResponseMessage> SendInTurnAsync(HttpRequestMessage request, Func<Task<HttpResponseMessage>> send, CancellationToken cancellationToken)
    {
        var subject = new LimitSubject(_policy, _options.Tenant?.Invoke(request)) { Limits = _options.Limits };
        var charge = new Charge(_options.Cost?.Invoke(request) ?? 1) { Units = _options.Units?.Invoke(request), Wait = _options.Wait };
        var decision = await _client.CheckAsync(subject, charge, cancellationToken).ConfigureAwait(false);
        if (!decision.IsAllowed)
        {
            throw new LimitRefusedException(_policy, decision);
        }

        var release = decision.Permit == 0 ? null : Keep(subject, decision);
        try
        {
            var response = await send().ConfigureAwait(false);
            if (response.StatusCode == HttpStatusCode.TooManyRequests)
            {
                await PauseAsync(subject, response).ConfigureAwait(false); // before the permit lets another in
            }

            // Nothing reads the content of a HEAD, whatever length it declares.
            if (release is not null && request.Method != HttpMethod.Head && response.Content.Headers.ContentLength != 0)
            {
                (response.Content, release) = (new PermitContent(response.Content, release), null);
            }
            return response;
        }
        finally
        {
            release?.Invoke();
        }
    }

    /// <summary>Renews a permit until the result is first called.</summary>
    private Action Keep(LimitSubject subject, LimitDecision decision)
    {
        Renewal? renewal = new(_client, decision.PermitTtl, () => _client.RenewPermitAsync(subject, decision.Permit));
        return () =>
        {
            if (Interlocked.Exchange(ref renewal, null) is { } held)
            {
                held.Dispose();
                _ = _client.Backlog.RetryAsync(() => _client.ReleasePermitAsync(subject, decision.Permit), decision.PermitTtl);
            }
        };
    }

    private async Task PauseAsync(LimitSubject subject, HttpResponseMessage response)
    {
        var time = _client.Time;
        var asked = RetryAfter.Of(response, time) ?? TimeSpan.Zero;
        var (started, pause) = (time.GetTimestamp(), Math.Min(Math.Max(asked.Ticks, LeastPause.Ticks), _options.MaxPause.Ticks));
        Task AskAsync() => _client.AdjustAsync(subject, new Charge(0) { Pause = TimeSpan.FromTicks(Math.Max(pause - time.GetElapsedTime(started).Ticks, 1)) });
        try
        {
            await AskAsync().ConfigureAwait(false);
        }
        catch (Exception e) when (e is PenstockException or ObjectDisposedException)
        {
            _ = _client.Backlog.RetryAsync(AskAsync, TimeSpan.FromTicks(pause));
        }
    }
}
