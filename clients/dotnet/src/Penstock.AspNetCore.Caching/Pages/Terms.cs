using Microsoft.AspNetCore.Http;
using Microsoft.Net.Http.Headers;

namespace Penstock;

/// <summary>Whether a response may be stored and how long it may be used, as RFC 9111 and RFC 5861 have it for a shared cache.</summary>
/// <param name="Storable">Whether it may be stored at all.</param>
/// <param name="Public">Whether it may be shared with requests that have credentials.</param>
/// <param name="Age">Its age when it was received.</param>
/// <param name="Lifetime">The age up to which it is fresh.</param>
/// <param name="StaleWhileRevalidate">How long past its lifetime it is served while it is rebuilt.</param>
/// <param name="StaleIfError">How long past its lifetime it stands in for an error.</param>
internal sealed record Terms(bool Storable, bool Public, TimeSpan Age, TimeSpan Lifetime, TimeSpan StaleWhileRevalidate, TimeSpan StaleIfError)
{
    /// <summary>Whether a status says that the origin is in trouble, rather than what the resource is.</summary>
    public static bool IsFailure(int status) => status is >= 500 or 408 or 429;

    /// <summary>Judges a response. The endpoint's options stand in where it gives no terms of its own.</summary>
    public static Terms Judge(int status, IHeaderDictionary headers, string audience, ResponseCacheOptions options, DateTimeOffset now)
    {
        var control = new CacheControl(headers);

        // s-maxage forbids stale copies, unless the response itself allows them (RFC 9111, section 4.2.4).
        TimeSpan Stale(string directive, TimeSpan fallback) => control.HasAny("must-revalidate", "proxy-revalidate")
            ? TimeSpan.Zero
            : control.Duration(directive) ?? (control.HasAny("s-maxage") ? TimeSpan.Zero : fallback);

        var isPublic = control.HasAny("public", "s-maxage");
        var age = CacheControl.Seconds(CacheControl.Members(headers["Age"]).FirstOrDefault(""));
        var own = control.Duration("s-maxage") ?? control.Duration("max-age") ?? UntilExpires(headers, now);
        var lifetime = own ?? options.Jittered(options.Ttl);
        var whileRevalidate = Stale("stale-while-revalidate", options.StaleWhileRevalidate);

        // A response that is stale on arrival is stored only if it asks to be used so.
        var storable = IsShareable(status, headers, control)
            && (isPublic || audience != Audiences.Credentialed)
            && (own is not null || status is 200 or 203 or 204 or 300 or 301 or 308 or 404 or 405 or 410 or 414)
            && age < lifetime + (control.HasAny("stale-while-revalidate") ? whileRevalidate : TimeSpan.Zero);
        return new Terms(storable, isPublic, age, lifetime, whileRevalidate, Stale("stale-if-error", options.StaleIfError));
    }

    /// <summary>Turns the terms into the server's timers. What can be revalidated is kept for that.</summary>
    public CacheItem ToItem(bool canRevalidate, IEnumerable<string> tags)
    {
        var left = Lifetime - Age;
        var stale = Max(StaleWhileRevalidate - Max(-left, TimeSpan.Zero), TimeSpan.Zero);
        var outdated = canRevalidate ? Max(Max(StaleIfError, Lifetime), TimeSpan.FromMinutes(1)) : StaleIfError;
        return new CacheItem(default, Max(left, TimeSpan.FromMilliseconds(1))) { Stale = stale, Keep = Max(outdated - stale, TimeSpan.Zero), Tags = tags };
    }

    private static bool IsShareable(int status, IHeaderDictionary headers, CacheControl control) =>
        status is >= 200 and not (206 or 304)
        && !IsFailure(status)
        && !control.HasAny("private", "no-store", "no-cache")
        && headers.SetCookie.Count == 0
        && !HeaderRules.IsEventStream(headers.ContentType)
        && !headers.Vary.Members().Contains("*");

    private static TimeSpan? UntilExpires(IHeaderDictionary headers, DateTimeOffset now)
    {
        if (headers.Expires.Count == 0)
        {
            return null;
        }
        var date = HeaderUtilities.TryParseDate(headers.Date.ToString(), out var sent) ? sent : now;
        return HeaderUtilities.TryParseDate(headers.Expires[0], out var expires)
            ? TimeSpan.FromTicks(Math.Clamp((expires - date).Ticks, 0, CacheControl.Longest.Ticks))
            : TimeSpan.Zero;
    }

    private static TimeSpan Max(TimeSpan a, TimeSpan b) => a > b ? a : b;
}
