using System.Text.RegularExpressions;

namespace Penstock;

/// <summary>The spellings of a route value that parsers and databases commonly take for one.</summary>
internal static partial class Spelling
{
    /// <summary>Gets the value trimmed and in lower case, and a UUID or an integer in its usual form.</summary>
    public static string Plain(string value)
    {
        value = value.Trim().ToLowerInvariant();
        if (Uuid().Match(value) is { Success: true } uuid)
        {
            return uuid.Result("$1-$2-$3-$4-$5");
        }
        return Number().Match(value) is { Success: true } number ? number.Result(number.Groups[2].Value == "0" ? "0" : "$1$2") : value;
    }

    [GeneratedRegex("^(?:urn:uuid:|[{(])?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})[})]?$")]
    private static partial Regex Uuid();

    [GeneratedRegex(@"^(?:\+|(-))?(?>0*(?=[0-9]))([0-9]+)$")]
    private static partial Regex Number();
}
