using System.Globalization;
using System.Security.Cryptography;
using System.Text;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>A URL without its scheme.</summary>
internal readonly record struct Page(string Host, string Target)
{
    public const string TagPrefix = "penstock:url:";

    private const int MaxSize = 16 << 10;

    /// <summary>The tag of every stored response for the page, whatever its tenant, caller, variant or escaping.</summary>
    /// <remarks>A person who types a + in a query may mean a space, so one purge takes both.</remarks>
    public string Tag => TagPrefix + Host + (Target.Split('?', 2) is [var path, var query]
        ? $"{RespellPath(path)}?{Respell(query.Replace('+', ' ').Replace("%2B", " ", StringComparison.OrdinalIgnoreCase), "")}"
        : RespellPath(Target));

    /// <summary>Whether the page can be cached: its URL is short enough, and its host is one that a purge can name.</summary>
    public bool Fits => Host.Length > 0 && !Host.AsSpan().ContainsAnyExceptInRange('!', '~') && Host.AsSpan().IndexOfAny("*/?#") < 0
        && Host.Length + Encoding.UTF8.GetByteCount(Target) <= MaxSize;

    public static Page Of(string host, string target)
    {
        host = host.ToLowerInvariant();
        if (host.EndsWith(":80", StringComparison.Ordinal) || host.EndsWith(":443", StringComparison.Ordinal))
        {
            host = host[..host.LastIndexOf(':')];
        }
        return new Page(host, target.EndsWith('?') && target.IndexOf('?') == target.Length - 1 ? target[..^1] : target);
    }

    /// <summary>Reads the URL of a purge.</summary>
    /// <exception cref="ArgumentException">No entry can have it.</exception>
    public static Page ToPurge(string url)
    {
        ArgumentException Refused(string rule) => new($"\"{url}\" {rule}.", nameof(url));

        var page = Parse(url) ?? throw Refused("must be an absolute URL, such as https://shop.example/catalog");
        var parts = page.Target.Split('?', 2);
        if ((page.Host + parts[0]).Contains('*') || parts is [_, "*"])
        {
            throw Refused("must name one page: purge a prefix or a tag to remove several, or write %2A for a literal *");
        }
        return Ascii.IsValid(page.Host) ? page : throw Refused("must have its host in ASCII (xn--), as clients send it");
    }

    /// <summary>Gets the page that a reference on this page leads to.</summary>
    public Page? Resolve(string? reference) => reference switch
    {
        null or "" => null,
        ['/', '/', ..] => Parse(reference),
        ['/', ..] => Parse($"http://{Host}{reference}"),
        _ => Parse(reference)
            ?? (Uri.TryCreate($"http://{Host}{Target}", UriKind.Absolute, out var from) && Uri.TryCreate(from, reference, out var uri)
                ? Parse(uri.AbsoluteUri)
                : null),
    };

    public string Key(string tenant, string caller) =>
        $"penstock:cache:{KeyPart.Escape(tenant)}:{KeyPart.Escape(caller)}:{KeyPart.Escape(Host)}:{KeyPart.Escape(Target)}";

    // Unlike Uri, it takes whatever a person may copy from an address bar, and keeps the path and query as they are spelt.
    private static Page? Parse(string url)
    {
        if (url.Trim().Split('#', 2)[0].Split("//", 2) is not [var scheme, var rest] || scheme.ToLowerInvariant() is not ("" or "http:" or "https:"))
        {
            return null;
        }
        var end = (rest + "/").IndexOfAny(['/', '?']);
        var (host, target) = (rest[..end].Split('@')[^1], rest[end..]);
        return host.Length == 0 || host.Contains(' ') ? null : Of(host, target.StartsWith('/') ? target : "/" + target);
    }

    /// <summary>Respells a path, and resolves its dot segments as a browser does (RFC 3986, section 5.2.4).</summary>
    public static string RespellPath(string path)
    {
        var segments = Respell(path, "/?").Split('/');
        List<string> kept = [];
        foreach (var segment in segments)
        {
            if (segment == ".." && kept.Count > 1)
            {
                kept.RemoveAt(kept.Count - 1);
            }
            else if (segment is not ("." or ".."))
            {
                kept.Add(segment);
            }
        }
        return string.Join('/', kept) + (segments[^1] is "." or ".." ? "/" : "");
    }

    /// <summary>Escapes the bytes that need it and no others, except that the delimiters stay as they were.</summary>
    public static string Respell(string text, string delimiters)
    {
        var (bytes, respelt) = (Encoding.UTF8.GetBytes(text), new StringBuilder(text.Length));
        for (var i = 0; i < bytes.Length; i++)
        {
            var (c, keepEscaped) = ((char)bytes[i], false);
            if (c == '%' && i + 2 < bytes.Length && byte.TryParse(bytes.AsSpan(i + 1, 2), NumberStyles.AllowHexSpecifier, null, out var escaped))
            {
                (c, i) = ((char)escaped, i + 2);
                keepEscaped = delimiters.Contains(c);
            }
            _ = keepEscaped || c is <= ' ' or >= '\x7f' or '%' or '#' or '*'
                ? respelt.Append(CultureInfo.InvariantCulture, $"%{(int)c:X2}")
                : respelt.Append(c);
        }
        return respelt.ToString();
    }
}

/// <summary>Tells apart the responses for one page that differ by the request headers named in Vary.</summary>
internal static class Variants
{
    public static string[] Names(StringValues vary) =>
        [.. vary.Members().Select(name => name.ToLowerInvariant()).Distinct().Order(StringComparer.Ordinal)];

    /// <summary>Gets the request headers that a response shows itself to depend on, whether or not it says so.</summary>
    public static IEnumerable<string> Implied(IHeaderDictionary response, IHeaderDictionary request) => response
        .Select(header => header.Key.ToLowerInvariant() switch
        {
            "content-encoding" => "accept-encoding",
            "access-control-allow-origin" when header.Value != "*" => "origin",
            "cache-control" or "pragma" or "date" or "via" => null, // these and the next can agree by chance
            var name when name.StartsWith("content-", StringComparison.Ordinal) || name.StartsWith("accept", StringComparison.Ordinal) => null,
            var name => header.Value == request[name] ? name : null, // an echo
        })
        .OfType<string>();

    public static string Of(string[] names, IHeaderDictionary request)
    {
        if (names.Length == 0)
        {
            return "";
        }
        return ShortDigest(string.Concat(names.Select(name => request.ContainsKey(name) ? $"{name}:{request.Joined(name)}\n" : $"{name}\n")));
    }

    public static string ShortDigest(string text) => Convert.ToHexStringLower(SHA256.HashData(Encoding.UTF8.GetBytes(text)).AsSpan(0, 16));
}
