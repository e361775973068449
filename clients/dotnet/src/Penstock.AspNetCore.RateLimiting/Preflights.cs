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
    private const int Granted = 0; // CORS middleware allowed it
    private const int Denied = 1; // CORS middleware or routing turned it away
    private const int Served = 10; // a handler seems to have taken it for a request

    private static readonly TimeSpan Token = TimeSpan.FromMinutes(1) / Burst;

    private static readonly HashSet<string> NeverSent = new(StringComparer.OrdinalIgnoreCase)
    {
        "Authorization", "Cookie", "X-Api-Key", "Content-Type", "Upgrade", "X-Http-Method-Override", "X-Http-Method", "X-Method-Override",
    };

    private readonly long _began = time.GetTimestamp();

    // When each address's bucket is full again.
    private readonly BoundedTable<string, TimeSpan> _fullAt = new(full => full.Ticks);

    /// <summary>Whether a request is a preflight as a browser sends it: with no body, no other method and no credentials.</summary>
    public static bool Include(HttpRequest request) =>
        request.Method == HttpMethods.Options && request.Headers.Origin.Count > 0 && request.Headers.AccessControlRequestMethod.Count > 0
        && request.HttpContext.Features.Get<IHttpRequestBodyDetectionFeature>()?.CanHaveBody != true
        && !request.Query.ContainsKey("_method") && !request.Headers.Keys.Any(name => NeverSent.Contains(name.Replace('_', '-')));

    /// <summary>Lets the pipeline answer a preflight, and gives the client only the CORS headers of that answer.</summary>
    public async Task ServeAsync(HttpContext context, string address, RequestDelegate next)
    {
        var response = context.Response;
        if (!Charge(address, Denied, force: false))
        {
            response.StatusCode = StatusCodes.Status204NoContent;
            return;
        }

        var outer = new HashSet<string>(response.Headers.Keys, StringComparer.OrdinalIgnoreCase) { "Vary" };
        var body = context.Features.GetRequiredFeature<IHttpResponseBodyFeature>();
        context.Features.Set<IHttpResponseBodyFeature>(new StreamResponseBodyFeature(Stream.Null));
        try
        {
            await next(context);
        }
        finally
        {
            context.Features.Set(body);
        }

        var (status, headers) = (response.StatusCode, response.Headers);
        var allowed = status < 300 && headers.AccessControlAllowOrigin.Count > 0;
        var price = allowed && headers.AccessControlAllowMethods.Count + headers.AccessControlAllowHeaders.Count > 0 ? Granted
            : status is 204 or >= 400 ? Denied
            : Served;
        Charge(address, price - Denied, force: true);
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

    /// <returns>Whether the bucket held that much. If not, it is emptied only under force.</returns>
    private bool Charge(string address, int price, bool force)
    {
        var held = false;
        _fullAt.Update(address, time.GetElapsedTime(_began), (full, now) =>
        {
            var owed = (full > now ? full - now : TimeSpan.Zero) + (price * Token);
            held = owed <= Burst * Token;
            return held || force ? now + (Math.Min(owed / Token, Burst + Served) * Token) : full;
        });
        return held;
    }
}
