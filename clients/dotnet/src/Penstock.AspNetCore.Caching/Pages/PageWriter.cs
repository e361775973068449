using System.Globalization;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Primitives;
using Microsoft.Net.Http.Headers;

namespace Penstock;

/// <summary>Answers a request with a stored response.</summary>
internal static class PageWriter
{
    /// <summary>The response header that lists tags. Clients never see it.</summary>
    public const string TagHeader = "Cache-Tag";

    /// <summary>Adds this cache's member to Cache-Status (RFC 9211), and takes out what was meant for the cache alone.</summary>
    public static void AddStatus(IHeaderDictionary headers, string status)
    {
        headers.Remove(TagHeader);
        headers["Cache-Status"] = StringValues.Concat(headers["Cache-Status"], "Penstock; " + status);
    }

    /// <summary>Adds a parameter to the member that <see cref="AddStatus"/> added.</summary>
    public static void ExtendStatus(IHeaderDictionary headers, string status, string parameter) =>
        headers["Cache-Status"] = headers["Cache-Status"].Select(line => line == "Penstock; " + status ? line + parameter : line).ToArray();

    /// <summary>Keeps a response out of the shared caches downstream, which know nothing of tenants and callers.</summary>
    public static void MakePrivate(IHeaderDictionary headers)
    {
        var kept = CacheControl.Members(headers.CacheControl).Where(member => CacheControl.NameOf(member) is not ("public" or "s-maxage" or "private"));
        var control = string.Join(", ", new CacheControl(headers.CacheControl).HasAny("no-store") ? kept : kept.Prepend("private"));

        // Some CDNs and gateways obey these in place of Cache-Control.
        headers.RemoveAll(name =>
            name.EndsWith("cache-control", StringComparison.Ordinal) || name is "surrogate-control" or "edge-control" or "x-accel-expires");
        headers.CacheControl = control;
    }

    /// <summary>Takes out what is true only of the request that fills an entry.</summary>
    public static void RemoveUnstored(IHeaderDictionary headers) =>
        headers.RemoveAll(name => name is "age" or "cache-tag" || ReplayHeaders.IsPerRequest(name));

    /// <summary>Gives the request that fills an entry those of its handler's headers that are not stored, but for the framing.</summary>
    public static void AddUnstored(IHeaderDictionary headers, IHeaderDictionary own)
    {
        var rest = own.Copy();
        rest.RemoveAll(name => name is "content-length" or "content-encoding" or "transfer-encoding" or "vary");
        HeaderRules.Merge(headers, rest);
    }

    public static Task WriteAsync(HttpContext context, PageEntry entry, string status, DateTimeOffset now)
    {
        var (request, headers, stored) = (context.Request, context.Response.Headers, entry.Response!);
        HeaderRules.Merge(headers, stored.Headers);
        AddStatus(headers, status);
        headers["Age"] = ((long)Math.Max((now - entry.Born).TotalSeconds, 0)).ToString(CultureInfo.InvariantCulture);

        if (stored.Status is >= 200 and < 300 && Validators.IsNotModified(request.Headers, stored.Headers))
        {
            headers.ContentType = headers.ContentEncoding = headers.ContentLanguage = StringValues.Empty;
            headers.ContentLength = null;
            context.Response.StatusCode = StatusCodes.Status304NotModified;
            return Task.CompletedTask;
        }
        if (stored.Status == StatusCodes.Status200OK && HttpMethods.IsGet(request.Method) && request.Headers.Range.Count > 0)
        {
            return TypedResults.Bytes(
                stored.Body,
                headers.ContentType,
                enableRangeProcessing: true,
                lastModified: HeaderUtilities.TryParseDate(headers.LastModified.ToString(), out var modified) ? modified : null,
                entityTag: EntityTagHeaderValue.TryParse(headers.ETag.ToString(), out var tag) ? tag : null).ExecuteAsync(context);
        }
        return context.Response.SendBodyAsync(stored);
    }
}
