using System.Text;
using Microsoft.Net.Http.Headers;

namespace Penstock;

/// <summary>Identifies a request, leaving out what a client may change when it builds the same one a second time.</summary>
internal static class Fingerprint
{
    public static string Of(string method, string target, string? contentType, ReadOnlySpan<byte> body)
    {
        var parts = target.Split('?', 2);
        using var digest = new Digest().Add("penstock-fingerprint-1"u8).Add(method).Add(parts[0]).Add(parts.Length > 1 ? parts[1] : "");

        var media = (contentType ?? "").Split(';', 2)[0].Trim().ToLowerInvariant();
        if (media is "" or "application/json" || media.EndsWith("+json", StringComparison.Ordinal))
        {
            return digest.Add(CanonicalJson.TryCreate(body, out var canonical) ? canonical : body).ToHex();
        }
        if (media.StartsWith("multipart/", StringComparison.Ordinal) && Boundary(contentType) is { Length: > 0 } boundary)
        {
            AddPieces(digest, body, Encoding.UTF8.GetBytes("\n--" + boundary));
            return digest.ToHex();
        }
        return digest.Add(body).ToHex();
    }

    private static string? Boundary(string? contentType) =>
        MediaTypeHeaderValue.TryParse(contentType, out var parsed) ? HeaderUtilities.UnescapeAsQuotedString(parsed.Boundary).Value : null;

    private static void AddPieces(Digest digest, ReadOnlySpan<byte> body, ReadOnlySpan<byte> delimiter)
    {
        if (body.StartsWith(delimiter[1..]))
        {
            digest.Add(""u8);
            body = body[(delimiter.Length - 1)..];
        }
        foreach (var piece in body.Split(delimiter))
        {
            digest.Add(body[piece]);
        }
    }
}
