using System.IO.Compression;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Sends a stored answer to a retry.</summary>
internal static class Replay
{
    public static async Task SendAsync(HttpContext context, StoredResponse stored)
    {
        var response = context.Response;
        var headers = HeaderRules.Storable(stored.Headers); // the record may have been settled by hand

        // Inner middleware compressed the answer for a first request that, unlike this one, accepted gzip.
        var unzip = string.Equals(headers.ContentEncoding, "gzip", StringComparison.OrdinalIgnoreCase)
            && stored.Body.Span is [0x1f, 0x8b, ..]
            && !AcceptsGzip(context.Request);
        if (unzip)
        {
            headers.Remove("Content-Encoding");
            headers.ContentLength = null;
        }
        HeaderRules.Merge(response.Headers, headers);
        response.Headers["Idempotent-Replayed"] = "true";
        if (!unzip)
        {
            await response.SendBodyAsync(stored);
            return;
        }

        response.StatusCode = stored.Status;
        await using var plain = new GZipStream(new MemoryStream(stored.Body.ToArray()), CompressionMode.Decompress);
        await plain.CopyToAsync(response.Body, context.RequestAborted);
    }

    private static bool AcceptsGzip(HttpRequest request)
    {
        var codings = request.GetTypedHeaders().AcceptEncoding;
        var coding = codings.FirstOrDefault(c => c.Value.Equals("gzip", StringComparison.OrdinalIgnoreCase))
            ?? codings.FirstOrDefault(c => c.Value == "*");
        return coding is { Quality: null or > 0 };
    }
}
