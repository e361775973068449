using System.Text;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>The tags by which a page is invalidated.</summary>
internal static class PageTags
{
    /// <summary>The response header of RFC 9875 that names a page's groups.</summary>
    public const string GroupsHeader = "Cache-Groups";

    /// <summary>The one that names the groups that a write has changed.</summary>
    public const string InvalidationHeader = "Cache-Group-Invalidation";

    // A page has tags for its prefixes up to these bounds. Invalidating a longer one takes the longest within them.
    private const int MaxPrefixSegments = 16;
    private const int MaxPrefixSize = 512;

    /// <summary>Gets the tags that a stored response has for its URL.</summary>
    /// <param name="page">The URL.</param>
    /// <param name="owner">The tenant whose own page it is, or empty if it is shared.</param>
    /// <param name="narrowed">Whether it also answers URLs with more parameters, or in another order.</param>
    public static string[] Tags(this Page page, string owner, bool narrowed)
    {
        string[] exact = [page.Tag, page.WriteTag(owner)];
        return [.. exact, .. narrowed ? exact.Select(QueryTag) : [], .. page.PrefixTags()];
    }

    /// <summary>Like <see cref="Page.Tag"/>, but only for the responses that have this owner.</summary>
    public static string WriteTag(this Page page, string owner) => $"penstock:write:{KeyPart.Escape(owner)}:{page.Tag[Page.TagPrefix.Length..]}";

    public static string GroupTag(this Page page, string group) => $"penstock:group:{page.Host}/{group}";

    /// <summary>Gets the tag of the pages at and below an absolute URL.</summary>
    /// <exception cref="ArgumentException">No entry can be there.</exception>
    public static string PrefixTag(string prefix) =>
        !prefix.Split('#', 2)[0].Contains('*') && Page.ToPurge(prefix) is var page && !page.Target.Contains('?')
            ? page.PrefixTags()[^1]
            : throw new ArgumentException(
                $"\"{prefix}\" must be a host and whole path segments, with no query or *, such as https://shop.example/catalog.", nameof(prefix));

    /// <summary>Reads a list of strings (RFC 9651), without their parameters.</summary>
    /// <remarks>It takes a name that lacks its quotes too, since ignoring the header would leave pages stale.</remarks>
    public static string[] Groups(StringValues lines) =>
        [.. lines.SelectMany(line => GroupsIn(line ?? "")).Where(name => name.Length > 0).Distinct().Order(StringComparer.Ordinal)];

    private static IEnumerable<string> GroupsIn(string line)
    {
        var (name, quoted, parameters) = (new StringBuilder(), false, false);
        for (var i = 0; i < line.Length; i++)
        {
            switch (line[i])
            {
                case ',' when !quoted:
                    yield return name.ToString();
                    (name.Length, parameters) = (0, false);
                    break;
                case '"':
                    quoted = !quoted;
                    break;
                case ';' or ' ' or '\t' when !quoted:
                    parameters |= line[i] == ';';
                    break;
                default:
                    i += quoted && line[i] == '\\' && i + 1 < line.Length ? 1 : 0;
                    name.Append(line[i], parameters ? 0 : 1);
                    break;
            }
        }
        yield return name.ToString();
    }

    // With a URL, the server invalidates this tag for each of its parameters, and for none.
    private static string QueryTag(string tag) =>
        "penstock:query:" + Variants.ShortDigest(tag.Split('?', 2) is [var path, var query] ? $"{path}?{query.Split('&', 2)[0]}" : tag + "?");

    private static List<string> PrefixTags(this Page page)
    {
        List<string> tags = ["penstock:prefix:" + page.Host];
        foreach (var segment in Page.RespellPath(page.Target.Split('?', 2)[0]).Split('/', StringSplitOptions.RemoveEmptyEntries))
        {
            if (tags.Count > MaxPrefixSegments || tags[^1].Length + 1 + segment.Length > MaxPrefixSize)
            {
                break;
            }
            tags.Add($"{tags[^1]}/{segment}");
        }
        return tags;
    }
}
