using System.Text;
using Microsoft.Net.Http.Headers;

namespace Penstock;

/// <summary>Identifies a request, leaving out what a client may change when it builds the same one a second time.</summary>
internal static class Fingerprint
{
    private const int WindowSize = 64 << 10;

    /// <summary>Reads a seekable body, of which only JSON is taken into memory.</summary>
    public static string Of(string method, string target, string? contentType, Stream body)
    {
        var parts = target.Split('?', 2);
        using var digest = new Digest().Add("penstock-fingerprint-1"u8).Add(method).Add(parts[0]).Add(parts.Length > 1 ? parts[1] : "");

        var media = (contentType ?? "").Split(';', 2)[0].Trim().ToLowerInvariant();
        if (media is "" or "application/json" || media.EndsWith("+json", StringComparison.Ordinal))
        {
            var json = RequestBody.Bytes(body).Span;
            return digest.Add(CanonicalJson.TryCreate(json, out var canonical) ? canonical : json).ToHex();
        }
        if (media.StartsWith("multipart/", StringComparison.Ordinal) && Boundary(contentType) is { Length: > 0 } boundary)
        {
            AddPieces(digest, body, Encoding.UTF8.GetBytes("\n--" + boundary));
            return digest.ToHex();
        }
        return digest.Add(body, 0, body.Length).ToHex();
    }

    private static string? Boundary(string? contentType) =>
        MediaTypeHeaderValue.TryParse(contentType, out var parsed) ? HeaderUtilities.UnescapeAsQuotedString(parsed.Boundary).Value : null;

    private static void AddPieces(Digest digest, Stream body, ReadOnlySpan<byte> delimiter)
    {
        var buffer = new byte[Math.Min(body.Length, WindowSize) + delimiter.Length];
        var piece = 0L; // where the current piece starts

        // Windows overlap, so that each delimiter lies whole in one of them.
        for (var offset = 0L; offset < body.Length; offset += WindowSize)
        {
            body.Position = offset;
            var window = buffer.AsSpan(0, body.ReadAtLeast(buffer, buffer.Length, throwOnEndOfStream: false));
            if (offset == 0 && window.StartsWith(delimiter[1..]))
            {
                digest.Add(""u8);
                piece = delimiter.Length - 1;
            }
            for (var from = (int)Math.Max(piece - offset, 0); window[from..].IndexOf(delimiter) is >= 0 and var length; from = (int)(piece - offset))
            {
                var end = offset + from + length;
                _ = piece >= offset ? digest.Add(window.Slice(from, length)) : digest.Add(body, piece, end);
                piece = end + delimiter.Length;
            }
        }
        digest.Add(body, piece, body.Length);
    }
}
