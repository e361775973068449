using System.Buffers.Text;
using System.Security.Cryptography;
using Microsoft.AspNetCore.Http;
using Microsoft.Net.Http.Headers;

namespace Penstock;

/// <summary>Conditional requests, from the client to the cache and from the cache to the handler.</summary>
internal static class Validators
{
    // The tags that the cache makes up are weak, since middleware further out may compress the body.
    private const string OwnTag = "W/\"penstock-";

    /// <summary>The headers by which a client asks for less than the whole response.</summary>
    public static IReadOnlyList<string> RequestHeaders { get; } = ["If-None-Match", "If-Modified-Since", "Range", "If-Range"];

    public static string MakeTag(ReadOnlySpan<byte> body) => $"{OwnTag}{Base64Url.EncodeToString(SHA256.HashData(body).AsSpan(0, 15))}\"";

    /// <summary>Gets the request header that asks the handler whether a response is still current, if there is one.</summary>
    public static (string Name, string Value)? Condition(StoredResponse? response) => response switch
    {
        not { Status: 200 } => null,
        { Headers.ETag: [{ Length: > 0 } tag, ..] } when !tag.StartsWith(OwnTag, StringComparison.Ordinal) => ("If-None-Match", tag),
        { Headers.LastModified: [{ Length: > 0 } date, ..] } => ("If-Modified-Since", date),
        _ => null,
    };

    /// <summary>Follows RFC 9110, section 13.2.2.</summary>
    public static bool IsNotModified(IHeaderDictionary request, IHeaderDictionary stored)
    {
        static string Opaque(string tag) => tag.StartsWith("W/", StringComparison.Ordinal) ? tag[2..] : tag;

        if (request.IfNoneMatch.Count > 0)
        {
            var have = Opaque(stored.ETag.ToString());
            return CacheControl.Members(request.IfNoneMatch).Any(tag => tag == "*" || (have.Length > 0 && Opaque(tag) == have));
        }
        return request.IfModifiedSince.Count > 0
            && HeaderUtilities.TryParseDate(request.IfModifiedSince[0], out var since)
            && HeaderUtilities.TryParseDate(stored.LastModified.ToString(), out var modified)
            && modified <= since;
    }

    /// <summary>Gives a stored response the headers of the 304 that confirmed it (RFC 9111, section 4.3.4).</summary>
    public static StoredResponse Freshen(StoredResponse stored, IHeaderDictionary notModified)
    {
        var headers = stored.Headers.Copy();
        headers.Remove("Date");
        foreach (var (name, values) in notModified)
        {
            headers[name] = values;
        }

        // These describe the stored bytes.
        (headers.ContentLength, headers.ContentEncoding) = (stored.Headers.ContentLength, stored.Headers.ContentEncoding);
        return stored with { Headers = headers };
    }
}
