using System.Collections.Frozen;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>A page, with what its request tells the handler about the site that it is for or comes from.</summary>
/// <param name="page">The host and target of the request.</param>
/// <param name="scheme">Its scheme.</param>
/// <param name="headers">Its headers.</param>
internal sealed class PageSite(Page page, string scheme, IHeaderDictionary headers)
{
    private const string Family = "X-Forwarded-";

    private static readonly FrozenSet<string> SiteHeaders = FrozenSet.Create(
        StringComparer.OrdinalIgnoreCase,
        ["Forwarded", "Origin", "X-Host", "X-Original-Url", "X-Rewrite-Url", "X-Script-Name", "X-Http-Method-Override"]);

    public Page Page => page;

    /// <summary>The page under its own name, and those that the public knows through the proxies in front.</summary>
    public IEnumerable<Page> Names => Aliases(page);

    public static PageSite Of(HttpRequest request)
    {
        var (target, headers) = (request.Target(), request.Headers);

        // UseForwardedHeaders moves the prefix out of its header.
        if (request.PathBase.HasValue && request.PathBase + request.Path != PathString.FromUriComponent(target.Split('?', 2)[0]))
        {
            headers = headers.Copy();
            headers[Family + "Prefix"] = string.Join(", ", [request.PathBase.Value, .. headers[Family + "Prefix"]]);
        }
        return new PageSite(Page.Of(headers.Host.ToString(), target), request.Scheme, headers);
    }

    /// <returns>The site's part of a key, which is empty for plain HTTP with no such header.</returns>
    public string Digest()
    {
        List<string> lines = scheme == "http" ? [] : [$":scheme:{scheme}\n"];
        foreach (var (header, _) in headers)
        {
            if (NamesSite(header) && header.ToLowerInvariant() is var name && ValueOf(name) is { } value)
            {
                lines.Add($"{name}:{value}\n");
            }
        }
        lines.Sort(StringComparer.Ordinal);
        return lines.Count == 0 ? "" : Variants.ShortDigest(string.Concat(lines));
    }

    /// <summary>Gets <see cref="PageTags.Tags"/> for each name of the page.</summary>
    public IEnumerable<string> Tags(string owner, bool narrowed)
    {
        // An iterator, since most requests never need them.
        foreach (var tag in Names.SelectMany(alias => alias.Tags(owner, narrowed)).Distinct())
        {
            yield return tag;
        }
    }

    public IEnumerable<string> GroupTags(string[] groups) =>
        groups.Length == 0 ? [] : Names.SelectMany(_ => groups, PageTags.GroupTag).Distinct();

    /// <summary>Gets the tags of the pages that the answer to an unsafe request makes outdated by their URL (RFC 9111, section 4.4).</summary>
    /// <remarks>If the writer is a tenant, they leave out the pages that other tenants own.</remarks>
    public IEnumerable<string> Invalidated(string writer, int status, IHeaderDictionary response)
    {
        IEnumerable<Page> changed = status switch
        {
            _ when !page.Fits => [],
            >= 200 and < 400 => Names.Union(NamesOf(response.Location)).Union(NamesOf(response.ContentLocation)),
            500 or 502 or 504 => Names, // a write that broke off may have taken effect
            _ => [],
        };
        return changed.SelectMany<Page, string>(name => writer.Length == 0 ? [name.Tag] : [name.WriteTag(""), name.WriteTag(writer)]);
    }

    public bool LeadsBack(string? reference, KeyRules rules) =>
        page.Resolve(reference) is { } other && Names.Contains(other with { Target = rules.Target(other.Target).Text });

    private static bool NamesSite(string header)
    {
        var name = header.Replace('_', '-'); // as CGI and WSGI servers read it
        return name.Length > Family.Length && name.StartsWith(Family, StringComparison.OrdinalIgnoreCase)
            ? !name.Equals(Family + "For", StringComparison.OrdinalIgnoreCase)
            : SiteHeaders.Contains(name);
    }

    // Addresses differ for each client. A pair with an open quote stays, since it changes how the rest is read.
    private static string WithoutAddresses(string forwarded)
    {
        static bool Stays(string pair) =>
            !(pair.StartsWith("for=", StringComparison.OrdinalIgnoreCase) || pair.StartsWith("by=", StringComparison.OrdinalIgnoreCase))
            || pair.Count('"') % 2 != 0;

        var elements = forwarded.Split(',').Select(element => string.Join(';', element.Split(';').Select(pair => pair.Trim(' ', '\t')).Where(Stays)));
        return string.Join(',', elements).TrimEnd(',');
    }

    // None if the reference leads to another site.
    private IEnumerable<Page> NamesOf(string? reference) =>
        page.Resolve(reference) is { Fits: true } other && Names.Any(alias => alias.Host == other.Host) ? Aliases(other) : [];

    // Null where the header says nothing new.
    private string? ValueOf(string name) => (name, headers.Joined(name)) switch
    {
        ("forwarded", var value) => WithoutAddresses(value) is { Length: > 0 } rest ? rest : null,
        ("x-forwarded-host", var value) when value == headers.Host => null,
        ("x-forwarded-proto", var value) when value == scheme => null,
        (_, var value) => value,
    };

    // The headers do not say whether the port and the prefix belong in the public URL, so it is given with and without each.
    private IEnumerable<Page> Aliases(Page of)
    {
        var host = FirstForwarded("Host") ?? ForwardedHost() ?? of.Host;
        string[] hosts = FirstForwarded("Port") is { } port && host.LastIndexOf(':') <= host.LastIndexOf(']')
            ? [of.Host, host, $"{host}:{port}"]
            : [of.Host, host];
        string[] targets = FirstForwarded("Prefix")?.Trim('/') is { Length: > 0 } prefix ? [of.Target, $"/{prefix}{of.Target}"] : [of.Target];
        return hosts.SelectMany(_ => targets, Page.Of).Where(alias => alias.Fits).Prepend(of).Distinct();
    }

    private string? FirstForwarded(string what) => headers.Joined(Family + what).Split(',', 2)[0].Trim(' ', '\t') is { Length: > 0 } member ? member : null;

    private string? ForwardedHost() => headers.Joined("Forwarded").Split([',', ';'], StringSplitOptions.TrimEntries)
        .FirstOrDefault(pair => pair.StartsWith("host=", StringComparison.OrdinalIgnoreCase))?["host=".Length..].Trim('"') is { Length: > 0 } host
        ? host
        : null;
}
