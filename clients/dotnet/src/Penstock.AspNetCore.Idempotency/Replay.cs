using System.IO.Compression;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Sends a stored answer to a retry.</summary>
internal static class Replay
{
    public static async Task SendAsync(HttpContext context, StoredResponse stored)
    {
        var response = context.Response;
        var headers = ReplayHeaders.FitToRetry(stored.Headers, context.Request.Headers);
        if (response.Headers.AccessControlAllowOrigin.Count > 0)
        {
            headers.Remove("Access-Control-Allow-Origin"); // outer middleware has answered for this origin
        }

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

    /// <summary>Runs a handler that is offered no coding but gzip, which alone a replay can undo.</summary>
    public static async Task OfferOnlyGzipAsync(HttpContext context, RequestDelegate handler)
    {
        var (headers, accepted) = (context.Request.Headers, context.Request.Headers.AcceptEncoding);
        if (accepted.Members().Any(coding => coding.Split(';')[0].Trim().ToLowerInvariant() is not ("gzip" or "identity")))
        {
            headers.AcceptEncoding = AcceptsGzip(context.Request) ? "gzip" : "identity";
        }
        try
        {
            await handler(context);
        }
        finally
        {
            headers.AcceptEncoding = accepted;
        }
    }

    private static bool AcceptsGzip(HttpRequest request)
    {
        var codings = request.GetTypedHeaders().AcceptEncoding;
        var coding = codings.FirstOrDefault(c => c.Value.Equals("gzip", StringComparison.OrdinalIgnoreCase))
            ?? codings.FirstOrDefault(c => c.Value == "*");
        return coding is { Quality: null or > 0 };
    }
}
