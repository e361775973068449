using System.Buffers;
using System.Collections.Frozen;
using System.Text;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>Which headers of an answer are stored, and how stored ones join those of a later request.</summary>
internal static class HeaderRules
{
    private static readonly SearchValues<char> TokenChars =
        SearchValues.Create("!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");

    // These belong to one connection or one client, or frame the body, which each reply does anew.
    private static readonly FrozenSet<string> Unstored = FrozenSet.Create(
        StringComparer.OrdinalIgnoreCase,
        ["Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization",
         "Proxy-Connection", "Set-Cookie", "TE", "Trailer", "Transfer-Encoding", "Upgrade"]);

    // Lists that several layers add to.
    private static readonly FrozenSet<string> SharedLists = FrozenSet.Create(
        StringComparer.OrdinalIgnoreCase,
        ["Access-Control-Expose-Headers", "Cache-Status", "Content-Security-Policy", "Link", "RateLimit", "RateLimit-Policy",
         "Server-Timing", "Set-Cookie", "Vary", "Via"]);

    public static bool IsToken(string? name) => !string.IsNullOrEmpty(name) && !name.AsSpan().ContainsAnyExcept(TokenChars);

    public static bool AllowsBody(int status) => status is >= 200 and not (204 or 304);

    /// <summary>Whether a Content-Type or Accept starts with the type of server-sent events.</summary>
    public static bool IsEventStream(string? value) => value?.StartsWith("text/event-stream", StringComparison.OrdinalIgnoreCase) == true;

    /// <summary>Gets a header's lines as one string, which is empty if there are none.</summary>
    public static string Joined(this IHeaderDictionary headers, string name, string separator = ", ") =>
        headers[name] is { Count: > 1 } lines ? string.Join(separator, lines.ToArray()) : headers[name].ToString();

    /// <summary>Gets the members of a comma-separated header that has no quoted strings.</summary>
    public static IEnumerable<string> Members(this StringValues lines) =>
        lines.SelectMany(line => (line ?? "").Split(',', StringSplitOptions.TrimEntries | StringSplitOptions.RemoveEmptyEntries));

    public static IHeaderDictionary Copy(this IEnumerable<KeyValuePair<string, StringValues>> headers) =>
        new HeaderDictionary(new Dictionary<string, StringValues>(headers, StringComparer.OrdinalIgnoreCase));

    public static void RemoveAll(this IHeaderDictionary headers, Func<string, bool> matchesLowerCase) =>
        headers.Keys.Where(name => matchesLowerCase(name.ToLowerInvariant())).ToList().ForEach(name => headers.Remove(name));

    /// <summary>Gets the lines that outer middleware had not put there before the handler ran.</summary>
    public static IHeaderDictionary Own(IHeaderDictionary outer, IHeaderDictionary all)
    {
        var own = new HeaderDictionary();
        foreach (var (name, values) in all)
        {
            var before = outer[name];
            own[name] = before.Count > 0 && values.Take(before.Count).SequenceEqual(before) ? values.Skip(before.Count).ToArray() : values;
        }
        return own;
    }

    /// <summary>Gets the headers that may be stored.</summary>
    public static IHeaderDictionary Storable(IHeaderDictionary headers)
    {
        var (storable, hopByHop) = (headers.Copy(), headers.Connection.Members());
        storable.RemoveAll(name => Unstored.Contains(name) || hopByHop.Contains(name, StringComparer.OrdinalIgnoreCase));
        if (headers.ContentLength == 0)
        {
            storable.ContentLength = 0; // it tells an answer that is meant to be empty from one that awaits a status code page
        }
        return storable;
    }

    /// <summary>A stored header replaces its namesake, as it did when the handler set it, unless several layers add to it.</summary>
    public static void Merge(IHeaderDictionary into, IHeaderDictionary stored)
    {
        foreach (var (name, values) in stored)
        {
            var present = into[name];
            var merged = present.Count > 0 && SharedLists.Contains(name) ? new StringValues([.. present.Union(values)]) : values;
            try
            {
                into[name] = merged;
            }
            catch (InvalidOperationException) when (!into.IsReadOnly)
            {
                // Go sends any bytes in a header; Kestrel by default only ASCII. That must not cost the client its answer.
                if (IsToken(name))
                {
                    into[name] = merged.Select(EscapeNonAscii).ToArray();
                }
            }
        }
    }

    private static string EscapeNonAscii(string? value) =>
        string.Concat(Encoding.UTF8.GetBytes(value ?? "").Select(b => b is >= 0x20 and < 0x7f ? $"{(char)b}" : $"%{b:X2}"));
}
