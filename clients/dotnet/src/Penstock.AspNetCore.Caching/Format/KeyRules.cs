using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>What an endpoint leaves out of its cache key, and what it adds.</summary>
internal sealed class KeyRules(ResponseCacheOptions options)
{
    // Bounds the work for one URL. A query with more is keyed as it was sent.
    private const int MaxParameters = 64;

    private readonly Patterns _ignore = new(options.Query.Ignore, ParameterName);
    private readonly Patterns _only = new(options.Query.Only, ParameterName);
    private readonly Patterns _cookies = new(options.IgnoreCookies, name => name);
    private readonly string[] _vary = Variants.Names(options.Vary.ToArray());

    /// <summary>Whether one entry may answer several queries.</summary>
    public bool NarrowsQuery { get; } = options.Query is { Sort: true } or { Ignore.Count: > 0 } or { Only.Count: > 0 };

    /// <summary>Gets what the rules add to a page's key. The part is from the endpoint's function, if it has one.</summary>
    public string Suffix(IHeaderDictionary request, string? part) =>
        (NarrowsQuery ? ":query" : "")
        + (_vary.Length > 0 ? ":vary-" + Variants.Of(_vary, request) : "")
        + (part is null ? "" : ":key-" + Variants.ShortDigest(part));

    /// <summary>Gets the target whose entries answer the one that was sent.</summary>
    public Narrowed Target(string sent)
    {
        if (!NarrowsQuery || sent.Split('?', 2) is not [var path, { Length: > 0 } query] || query.Count('&') + query.AsSpan().Count("%26") >= MaxParameters)
        {
            return new(sent, false);
        }
        var narrowed = Query(query);
        return narrowed with { Text = path + narrowed.Text };
    }

    /// <returns>The parameters that count, as they were spelt, after a ? if there are any.</returns>
    public Narrowed Query(string sent)
    {
        var stays = sent.Split('&', StringSplitOptions.RemoveEmptyEntries)
            .Select(text => (Name: ParameterName(text.Split('=', 2)[0]), Text: text))
            .ToLookup(p => !_ignore.Match(p.Name) && (options.Query.Only.Count == 0 || _only.Match(p.Name)));
        var kept = options.Query.Sort ? stays[true].OrderBy(p => p.Name, StringComparer.Ordinal) : stays[true];
        return new(
            stays.Contains(true) ? "?" + string.Join('&', kept.Select(p => p.Text)) : "",
            stays[false].Any(p => !_ignore.Name(p.Name) && CredentialNames.RoleOf(p.Name) != HeaderRole.None));
    }

    /// <returns>The cookies that count, or null if all do.</returns>
    public Narrowed? Cookies(IHeaderDictionary request)
    {
        if (options.IgnoreCookies.Count == 0)
        {
            return null;
        }
        var stays = request.Joined("Cookie", ";").Split(';').Select(pair => pair.Trim(' ', '\t')).Where(pair => pair.Length > 0)
            .Select(pair => (Name: pair.Split('=', 2)[0], Text: pair))
            .ToLookup(cookie => !_cookies.Match(cookie.Name));
        return !stays.Contains(false) ? null : new(
            string.Join("; ", stays[true].Select(cookie => cookie.Text)),
            stays[false].Any(cookie => !_cookies.Name(cookie.Name) && !CredentialNames.NamesNobody(cookie.Name)));
    }

    // Gives all the spellings of a name one form.
    private static string ParameterName(string name) => Page.Respell(name.Replace('+', ' '), "");

    /// <summary>Names in which * stands for any text.</summary>
    private sealed class Patterns(IReadOnlyList<string> given, Func<string, string> respell)
    {
        private readonly Regex? _all = Compile(given, respell);
        private readonly Regex? _named = Compile([.. given.Where(pattern => pattern.Trim('*').Length > 0)], respell);

        public bool Match(string name) => _all?.IsMatch(name) == true;

        /// <summary>Like <see cref="Match"/>, for the patterns that are more than a *.</summary>
        public bool Name(string name) => _named?.IsMatch(name) == true;

        private static Regex? Compile(IReadOnlyList<string> patterns, Func<string, string> respell) => patterns.Count == 0 ? null : new(
            $@"\A({string.Join('|', patterns.Select(pattern => string.Join(".*", pattern.Split('*').Select(part => Regex.Escape(respell(part))))))})\z",
            RegexOptions.NonBacktracking | RegexOptions.Singleline);
    }
}

/// <summary>What is left of a part of a request.</summary>
/// <param name="Text">The rest.</param>
/// <param name="HidCredential">Whether a rule that names nothing, such as *, took what may be a credential.</param>
internal sealed record Narrowed(string Text, bool HidCredential);
