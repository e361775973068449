using System.Threading.RateLimiting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace Penstock;

/// <summary>
/// Counts CORS preflights apart from every quota, in this process. Anyone can send one, and a handler that ignores the method
/// will run for it.
/// </summary>
internal sealed class Preflights(TimeProvider time)
{
    // An address has a token bucket of Burst, which refills in a minute. A preflight takes its price from there.
    private const int Burst = 100;
    private const int Granted = 0; // CORS middleware allowed it, and ended it there
    private const int Denied = 1; // it was turned away, or allowed and then given content
    private const int Served = 10; // a handler seems to have taken it for a request

    private static readonly TimeSpan Token = TimeSpan.FromMinutes(1) / Burst;

    private static readonly HashSet<string> NeverSent = new(StringComparer.OrdinalIgnoreCase)
    {
        "Authorization", "Cookie", "X-Api-Key", "Content-Type", "Upgrade", "X-Http-Method-Override", "X-Http-Method", "X-Method-Override",
    };

    // All that CORS and logging need. A handler that ignores the method then has nothing to act on, such as a password to try.
    private static readonly HashSet<string> Kept = new(StringComparer.OrdinalIgnoreCase)
    {
        "Host", "Origin", "User-Agent", "Forwarded", "X-Real-Ip", "X-Request-Id", "Traceparent", "Tracestate",
    };

    // An address's preflights take turns, so that a burst cannot outrun their prices. Each has paid Served meanwhile.
    private readonly PartitionedRateLimiter<string> _turns = PartitionedRateLimiter.Create<string, string>(address =>
        RateLimitPartition.GetConcurrencyLimiter(address, _ => new() { PermitLimit = 5, QueueLimit = int.MaxValue }));

    private readonly long _began = time.GetTimestamp();

    // When each address's bucket is full again.
    private readonly BoundedTable<string, TimeSpan> _fullAt = new(full => full.Ticks);

    /// <summary>Whether a request is a preflight as a browser sends it: with no body, no other method and no credentials.</summary>
    public static bool Include(HttpRequest request) =>
        request.Method == HttpMethods.Options && request.Headers.Origin.Count > 0 && request.Headers.AccessControlRequestMethod.Count > 0
        && request.HttpContext.Features.Get<IHttpRequestBodyDetectionFeature>()?.CanHaveBody != true && !request.HttpContext.SignedIn().Any()
        && !request.Query.ContainsKey("_method") && !request.Headers.Keys.Any(name => NeverSent.Contains(name.Replace('_', '-')));

    /// <summary>Lets the pipeline answer a preflight, and gives the client only the CORS headers of that answer.</summary>
    public async Task ServeAsync(HttpContext context, string address, RequestDelegate next)
    {
        var response = context.Response;
        using var turn = await _turns.AcquireAsync(address, cancellationToken: context.RequestAborted);
        if (!Charge(address, Served))
        {
            response.StatusCode = StatusCodes.Status204NoContent;
            return;
        }

        Strip(context.Request);
        var content = new ContentCounter();
        var outer = new HashSet<string>(response.Headers.Keys, StringComparer.OrdinalIgnoreCase) { "Vary" };
        var body = context.Features.GetRequiredFeature<IHttpResponseBodyFeature>();
        var withheld = new StreamResponseBodyFeature(content);
        context.Features.Set<IHttpResponseBodyFeature>(withheld);
        try
        {
            await next(context);
            await withheld.CompleteAsync();
        }
        finally
        {
            context.Features.Set(body);
        }

        var (status, headers) = (response.StatusCode, response.Headers);
        var allowed = status < 300 && headers.AccessControlAllowOrigin.Count > 0;
        var granted = allowed && headers.AccessControlAllowMethods.Count + headers.AccessControlAllowHeaders.Count > 0;
        var price = granted && (content.Length <= "OK".Length || headers.Allow.Count > 0) ? Granted
            : granted || status is 204 or >= 400 ? Denied
            : Served;
        Charge(address, price - Served);
        foreach (var name in headers.Keys.Where(name => !outer.Contains(name)).ToArray())
        {
            if (!allowed || !name.StartsWith("Access-Control-", StringComparison.OrdinalIgnoreCase))
            {
                headers.Remove(name);
            }
        }

        // The status must not tell whether the path exists.
        response.StatusCode = allowed || status >= 500 ? status : StatusCodes.Status204NoContent;
    }

    private static void Strip(HttpRequest request)
    {
        static bool Needed(string name) => Kept.Contains(name)
            || name.StartsWith("Access-Control-Request-", StringComparison.OrdinalIgnoreCase)
            || name.StartsWith("X-Forwarded-", StringComparison.OrdinalIgnoreCase);

        request.QueryString = QueryString.Empty;
        foreach (var name in request.Headers.Keys.Where(name => !Needed(name)).ToArray())
        {
            request.Headers.Remove(name);
        }
    }

    /// <returns>Whether the bucket held that much. If not, nothing is taken.</returns>
    private bool Charge(string address, int price)
    {
        var held = false;
        _fullAt.Update(address, time.GetElapsedTime(_began), (full, now) =>
        {
            var owed = (full > now ? full - now : TimeSpan.Zero) + (price * Token);
            held = owed <= Burst * Token;
            return held ? now + owed : full;
        });
        return held;
    }

    /// <summary>Discards what is written, and keeps its length.</summary>
    private sealed class ContentCounter : MemoryStream
    {
        private long _length;

        public override long Length => _length;

        // In a subclass, MemoryStream's other ways to write all come here.
        public override void Write(byte[] buffer, int offset, int count) => _length += count;

        public override void WriteByte(byte value) => _length++;
    }
}
