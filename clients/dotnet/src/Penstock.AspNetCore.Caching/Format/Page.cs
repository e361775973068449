using System.Security.Cryptography;
using System.Text;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>What the cache knows a URL by. The scheme is no part of it.</summary>
internal readonly record struct Page(string Host, string Target)
{
    private const int MaxSize = 16 << 10;

    /// <summary>The tag of every stored response for the page, whatever its tenant, caller or variant.</summary>
    public string Tag => "penstock:url:" + Host + Target;

    public bool Fits => Encoding.UTF8.GetByteCount(Host) + Encoding.UTF8.GetByteCount(Target) <= MaxSize;

    public static Page Of(string host, string target)
    {
        host = host.ToLowerInvariant();
        if (host.EndsWith(":80", StringComparison.Ordinal) || host.EndsWith(":443", StringComparison.Ordinal))
        {
            host = host[..host.LastIndexOf(':')];
        }
        return new Page(host, target.EndsWith('?') && target.IndexOf('?') == target.Length - 1 ? target[..^1] : target);
    }

    public static Page Of(HttpRequest request) => Of(request.Headers.Host.ToString(), request.Target());

    /// <summary>Reads an absolute URL, keeping its path and query as they are spelt.</summary>
    public static Page? Parse(string url)
    {
        var verbatim = new UriCreationOptions { DangerousDisablePathAndQueryCanonicalization = true };
        if (!Uri.TryCreate(url.Split('#', 2)[0], verbatim, out var uri) || uri.Scheme is not ("http" or "https"))
        {
            return null;
        }
        return Of(uri.Authority, uri.PathAndQuery.StartsWith('/') ? uri.PathAndQuery : "/" + uri.PathAndQuery);
    }

    /// <summary>Gets the page that a reference on this page leads to.</summary>
    public Page? Resolve(string? reference) => reference switch
    {
        null or "" => null,
        ['/', '/', ..] => Parse("http:" + reference),
        ['/', ..] => Parse($"http://{Host}{reference}"),
        _ => Parse(reference)
            ?? (Uri.TryCreate($"http://{Host}{Target}", UriKind.Absolute, out var from) && Uri.TryCreate(from, reference, out var uri)
                ? Parse(uri.AbsoluteUri)
                : null),
    };

    public string Key(string tenant, string caller) =>
        $"penstock:cache:{KeyPart.Escape(tenant)}:{KeyPart.Escape(caller)}:{KeyPart.Escape(Host)}:{KeyPart.Escape(Target)}";
}

/// <summary>Tells apart the responses for one page that differ by the request headers named in Vary.</summary>
internal static class Variants
{
    public static string[] Names(StringValues vary) =>
        [.. vary.Members().Select(name => name.ToLowerInvariant()).Distinct().Order(StringComparer.Ordinal)];

    public static string Of(string[] names, IHeaderDictionary request)
    {
        if (names.Length == 0)
        {
            return "";
        }
        var lines = string.Concat(names.Select(name => request.ContainsKey(name) ? $"{name}:{request.Joined(name)}\n" : $"{name}\n"));
        return Convert.ToHexStringLower(SHA256.HashData(Encoding.UTF8.GetBytes(lines)).AsSpan(0, 16));
    }
}
