using System.Globalization;
using System.Text;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>The kinds of request that an entry may be meant for. A request itself is anonymous or credentialed.</summary>
internal static class Audiences
{
    public const string Anyone = "anyone";
    public const string Anonymous = "anonymous";
    public const string Credentialed = "credentialed";
}

/// <summary>The value under a page's key: a response, or the marker that the last response could not be stored.</summary>
internal sealed partial record PageEntry(string Audience, string[] Vary, string Variant)
{
    private const string Parts = "(?:[^ %]|%[0-9A-Fa-f]{2})*";

    /// <summary>Null in a marker.</summary>
    public StoredResponse? Response { get; init; }

    /// <summary>When the response's age was zero.</summary>
    public DateTimeOffset Born { get; init; } = DateTimeOffset.UnixEpoch;

    /// <summary>The age up to which it is fresh.</summary>
    public TimeSpan Lifetime { get; init; }

    /// <summary>How much longer it may stand in for an error.</summary>
    public TimeSpan StaleIfError { get; init; }

    /// <summary>The handler's tags, to carry over a revalidation.</summary>
    public string[] Tags { get; init; } = [];

    public bool IsMarker => Response is null;

    /// <returns>Null if the value is not an entry of this version.</returns>
    public static PageEntry? Parse(byte[]? value)
    {
        var end = value.AsSpan().IndexOf((byte)'\n');
        if (end < 0 || Encoding.UTF8.GetString(value!, 0, end) is var line && !Line().IsMatch(line))
        {
            return null;
        }
        var fields = line.Split(' ');
        var response = fields[1] == "pass" ? null : StoredResponse.Parse(value.AsMemory(end + 1));
        return response is null && fields[1] != "pass" ? null : new PageEntry(fields[2], List(fields[3]), fields[4])
        {
            Born = DateTimeOffset.UnixEpoch + Duration(fields[5]),
            Lifetime = Duration(fields[6]),
            StaleIfError = Duration(fields[7]),
            Tags = List(fields[8]),
            Response = response,
        };
    }

    public byte[] Encode()
    {
        var line = string.Create(
            CultureInfo.InvariantCulture,
            $"cache/2 {(IsMarker ? "pass" : "response")} {Audience} {Join(Vary)} {Variant} {Born.ToUnixTimeMilliseconds()} "
            + $"{(long)Lifetime.TotalMilliseconds} {(long)StaleIfError.TotalMilliseconds} {Join(Tags)}\n");
        return [.. Encoding.UTF8.GetBytes(line), .. (Response?.Encode() ?? default).Span];
    }

    /// <returns>What to add to the key for a request that this entry is not meant for, or null if it applies.</returns>
    public string? Redirect(string audience, IHeaderDictionary request)
    {
        if (Audience != Audiences.Anyone && Audience != audience)
        {
            return ":" + audience;
        }
        return Variants.Of(Vary, request) is var variant && variant != Variant ? ":" + variant : null;
    }

    public bool CoversError(DateTimeOffset now) => !IsMarker && now - Born < Lifetime + StaleIfError;

    private static string Join(string[] items) => string.Join(',', items.Select(KeyPart.Escape));

    private static string[] List(string field) => field.Length == 0 ? [] : Array.ConvertAll(field.Split(','), Uri.UnescapeDataString);

    private static TimeSpan Duration(string milliseconds) => TimeSpan.FromMilliseconds(long.Parse(milliseconds, CultureInfo.InvariantCulture));

    // The numbers are bounded so that no date or duration overflows.
    [GeneratedRegex(@"\Acache/2 (?:response|pass) (?:anyone|anonymous|credentialed) " + Parts + " [^ ]*(?: -?[0-9]{1,13}){3} " + Parts + @"\z")]
    private static partial Regex Line();
}
