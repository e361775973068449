using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Http.Timeouts;

namespace Penstock;

/// <summary>
/// Hides a client's leaving, for a minute, from a handler that has yet to send its usage headers. Otherwise a client that
/// hung up just before the end would pay only the estimate.
/// </summary>
internal sealed class Linger : IDisposable
{
    private readonly HttpContext _context;
    private readonly CancellationToken _client;
    private readonly CancellationTokenSource _stop;
    private readonly CancellationTokenRegistration _onHangUp, _onTimeout;

    private Linger(HttpContext context, string[] names, TimeProvider time)
    {
        (_context, _client, _stop) = (context, context.RequestAborted, new(Timeout.InfiniteTimeSpan, time));

        // Headers may be read from another thread once the response has started, since they no longer change.
        var response = context.Features.GetRequiredFeature<IHttpResponseFeature>();
        _onHangUp = _client.Register(() =>
            _stop.CancelAfter(response.HasStarted && names.All(response.Headers.ContainsKey) ? TimeSpan.Zero : TimeSpan.FromMinutes(1)));
        _onTimeout = context.Features.Get<IHttpRequestTimeoutFeature>()?.RequestTimeoutToken.Register(_stop.Cancel) ?? default;
        context.RequestAborted = _stop.Token;
    }

    /// <returns>Null if no policy has usage headers.</returns>
    public static Linger? ForUsageHeaders(HttpContext context, Verdict[] verdicts, TimeProvider time) =>
        Array.Exists(verdicts, verdict => verdict.Options.UsageHeaders.Count > 0)
            ? new(context, [.. verdicts.SelectMany(verdict => verdict.Options.UsageHeaders.Values)], time)
            : null;

    public void Dispose()
    {
        _onHangUp.Dispose();
        _onTimeout.Dispose();
        _stop.Dispose();
        _context.RequestAborted = _client;
    }
}
