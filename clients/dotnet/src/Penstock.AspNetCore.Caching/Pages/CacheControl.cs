using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>A Cache-Control header. The framework's parser gives up on the whole for one bad directive, which could hide a "private".</summary>
internal sealed class CacheControl
{
    /// <summary>Where a lifetime stops growing (RFC 9111, section 1.2.2).</summary>
    public static readonly TimeSpan Longest = TimeSpan.FromSeconds(1L << 31);

    private readonly Dictionary<string, string> _directives = new(StringComparer.OrdinalIgnoreCase);

    public CacheControl(StringValues lines)
    {
        foreach (var member in Members(lines))
        {
            _directives.TryAdd(NameOf(member), member.Split('=', 2) is [_, var argument] ? argument.Trim('"', ' ', '\t') : ""); // the first one counts
        }
    }

    public bool IsEmpty => _directives.Count == 0;

    public bool ForbidsSharing => HasAny("private", "no-store", "no-cache");

    /// <summary>The lifetime in a shared cache.</summary>
    public TimeSpan? MaxAge => Duration("s-maxage") ?? Duration("max-age");

    /// <summary>Gets a directive's name in lower case. In the headers for CDNs it may have parameters after a semicolon.</summary>
    public static string NameOf(string member) => member.Split('=', ';')[0].Trim().ToLowerInvariant();

    /// <summary>Reads delta-seconds. What is not a number is zero.</summary>
    public static TimeSpan Seconds(string text) => TimeSpan.FromSeconds(
        text.All(char.IsAsciiDigit) ? text.Aggregate(0L, (seconds, digit) => Math.Min((seconds * 10) + digit - '0', 1L << 31)) : 0);

    /// <summary>Gets the members of a list header, in which a comma within quotes is text.</summary>
    public static IEnumerable<string> Members(StringValues lines)
    {
        foreach (var line in lines.OfType<string>())
        {
            for (int start = 0, i = 0; i <= line.Length; i++)
            {
                if (i == line.Length || line[i] == ',')
                {
                    if (line[start..i].Trim() is { Length: > 0 } member)
                    {
                        yield return member;
                    }
                    start = i + 1;
                }
                else if (line[i] == '"')
                {
                    i = Math.Max(line.IndexOf('"', i + 1), i); // a stray quote hides nothing
                }
            }
        }
    }

    public bool HasAny(params string[] names) => names.Any(_directives.ContainsKey);

    public TimeSpan? Duration(string name) => _directives.TryGetValue(name, out var argument) ? Seconds(argument) : null;
}
