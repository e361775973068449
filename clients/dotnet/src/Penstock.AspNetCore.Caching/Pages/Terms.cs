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
        var control = new CacheControl(headers.CacheControl);
        CacheControl[] gateways = [new(headers["CDN-Cache-Control"]), new(headers["Surrogate-Control"])]; // these can only restrict

        // s-maxage forbids stale copies, unless the response itself allows them (RFC 9111, section 4.2.4).
        TimeSpan Stale(string directive, TimeSpan fallback) => gateways.Append(control).Any(c => c.HasAny("must-revalidate", "proxy-revalidate"))
            ? TimeSpan.Zero
            : control.Duration(directive) ?? (control.HasAny("s-maxage") ? TimeSpan.Zero : fallback);

        var isPublic = control.HasAny("public", "s-maxage");
        var own = control.MaxAge ?? UntilExpires(headers, now);
        var age = Max(CacheControl.Seconds(CacheControl.Members(headers["Age"]).FirstOrDefault("")), own is null ? default : ApparentAge(headers, now));
        var forNginx = headers["X-Accel-Expires"] is [{ } seconds, ..] ? CacheControl.Seconds(seconds) : TimeSpan.MaxValue;
        var lifetime = gateways.Aggregate(Min(own ?? options.Jittered(options.Ttl), forNginx), (least, c) => Min(least, c.MaxAge ?? least));
        var whileRevalidate = Stale("stale-while-revalidate", options.StaleWhileRevalidate);

        // A response that is stale on arrival is stored only if it asks to be used so.
        var storable = IsShareable(status, headers, control)
            && !gateways.Any(c => c.ForbidsSharing)
            && (audience != Audiences.Credentialed || (isPublic && !IsPublicUnasked(headers)))
            && (own is not null || status is 200 or 203 or 204 or 300 or 301 or 308 or 404 or 405 or 410 or 414)
            && age < lifetime + (control.HasAny("stale-while-revalidate") ? whileRevalidate : TimeSpan.Zero);
        return new Terms(storable, isPublic, age, lifetime, whileRevalidate, Stale("stale-if-error", options.StaleIfError));
    }

    /// <summary>Gets the terms that keep to both these and others for the same response.</summary>
    public Terms Within(Terms other) => new(
        Storable && other.Storable,
        Public && other.Public,
        Age,
        Min(Lifetime, other.Lifetime),
        Min(StaleWhileRevalidate, other.StaleWhileRevalidate),
        Min(StaleIfError, other.StaleIfError));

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
        && !control.ForbidsSharing
        && !(control.IsEmpty && new CacheControl(headers.Pragma).HasAny("no-cache"))
        && headers.SetCookie.Count == 0
        && !HeaderRules.IsEventStream(headers.ContentType)
        && !headers.Vary.Members().Contains("*");

    // The spelling of MVC's ResponseCache attribute, which says public by default, even of a page that is made for one client.
    private static bool IsPublicUnasked(IHeaderDictionary headers) =>
        headers.CacheControl is [{ } line, ..] && line.StartsWith("public,max-age=", StringComparison.Ordinal) && line.Count(',') == 1;

    private static TimeSpan? UntilExpires(IHeaderDictionary headers, DateTimeOffset now)
    {
        if (headers.Expires.Count == 0)
        {
            return null;
        }
        var date = HeaderUtilities.TryParseDate(headers.Date.ToString(), out var sent) ? sent : now;
        return ParseStrictly(headers.Joined("Expires")) is { } expires
            ? TimeSpan.FromTicks(Math.Clamp((expires - date).Ticks, 0, CacheControl.Longest.Ticks))
            : TimeSpan.Zero;
    }

    // One date in exactly one of the forms of RFC 9110, section 5.6.7. The framework also takes other zones and spacing.
    private static DateTimeOffset? ParseStrictly(string text)
    {
        if (!HeaderUtilities.TryParseDate(text, out var date))
        {
            return null;
        }
        FormattableString[] forms = [$"{date:r}", $"{date:dddd, dd-MMM-yy HH:mm:ss} GMT", $"{date:ddd MMM} {date.Day,2} {date:HH:mm:ss yyyy}"];
        return date.Offset == TimeSpan.Zero && forms.Select(FormattableString.Invariant).Contains(text) ? date : null;
    }

    // RFC 9111, section 4.2.3. A Date has whole seconds, so one that was written a moment ago can seem a second old.
    private static TimeSpan ApparentAge(IHeaderDictionary headers, DateTimeOffset now) =>
        HeaderUtilities.TryParseDate(headers.Date.FirstOrDefault(), out var date) && (long)(now - date).TotalSeconds is > 1 and var seconds
            ? Min(TimeSpan.FromSeconds(seconds), CacheControl.Longest)
            : TimeSpan.Zero;

    private static TimeSpan Min(TimeSpan a, TimeSpan b) => a < b ? a : b;

    private static TimeSpan Max(TimeSpan a, TimeSpan b) => a > b ? a : b;
}
