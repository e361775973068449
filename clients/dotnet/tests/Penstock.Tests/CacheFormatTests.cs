using System.Text.Json.Nodes;
using static Penstock.Tests.FormatTests;

namespace Penstock.Tests;

/// <summary>The vectors that say who shares a page, whether it is stored, and how it is purged.</summary>
internal static class CacheFormatTests
{
    public static void Sites() => Each("cache", "sites", v =>
    {
        var headers = Headers(v["request"]);
        headers["Host"] = Text(v, "host");
        Equal(Text(v, "site"), new PageSite(default, Text(v, "scheme"), headers).Digest());
    });

    public static void Scopes() => Each("cache", "scopes", v =>
    {
        var who = new Identity(Text(v, "tenant"), Text(v, "caller"));
        var scope = PageScope.Of(who, who.Caller != "", (bool)v["credentials"]!, Text(v, "per") == "caller", Text(v, "per") == "tenant");
        Equal((Text(v, "key"), Text(v, "audience")), (scope?.Key(Page.Of("h", "/"), Text(v, "site")) ?? "", scope?.Audience ?? ""));
    });

    public static void Aliases() => Each("cache", "aliases", v => Equal(
        string.Join(' ', Texts(v["tags"])),
        string.Join(' ', new PageSite(Page.Of(Text(v, "host"), Text(v, "target")), "http", Headers(v["request"])).Names.Select(page => page.Tag))));

    public static void Purges() => Each("cache", "purges", v => Array.ForEach(Texts(v["urls"]), url =>
        Equal(Text(v, "tag"), TagOrEmpty(() => Page.ToPurge(url).Tag), url)));

    public static void Prefixes() => Each("cache_keys", "prefixes", v => Array.ForEach(Texts(v["urls"]), url =>
        Equal(Text(v, "tag"), TagOrEmpty(() => PageTags.PrefixTag(url)), url)));

    public static void TagsOfAPage() => Each("cache_keys", "tags", v => Equal(
        string.Join(' ', Texts(v["tags"])), string.Join(' ', Page.Of("h", Text(v, "target")).Tags(Text(v, "owner"), (bool)v["narrowed"]!))));

    public static void Groups() => Each("cache_keys", "groups", v =>
        Equal(string.Join('\n', Texts(v["groups"])), string.Join('\n', PageTags.Groups(Texts(v["lines"])))));

    public static void Writes() => Each("cache_keys", "writes", v =>
    {
        var (site, response) = (new PageSite(Page.Of("h", "/a"), "http", Headers(v["request"])), Headers(v["response"]));
        var tags = site.Invalidated(Text(v, "writer"), (int)v["status"]!, response).Concat(site.GroupTags(PageTags.Groups(response[PageTags.InvalidationHeader])));
        Equal(string.Join(' ', Texts(v["tags"])), string.Join(' ', tags.Order(StringComparer.Ordinal)));
    });

    public static void Rules() => Each("cache_keys", "rules", v =>
    {
        var rules = new KeyRules(new()
        {
            Query = new() { Ignore = Texts(v["ignore"]), Only = Texts(v["only"]), Sort = v["sort"] is not null },
            Vary = Texts(v["vary"]),
            IgnoreCookies = Texts(v["ignore_cookies"]),
        });
        var (headers, target) = (Headers(v["request"]), rules.Target(Text(v, "target")));
        var cookies = rules.Cookies(headers) ?? new(headers.Joined("Cookie", "\n"), false);
        Equal(
            (Text(v, "narrowed"), Text(v, "cookies"), v["hides"] is not null, Text(v, "suffix")),
            (target.Text, cookies.Text, target.HidCredential || cookies.HidCredential, rules.Suffix(headers, (string?)v["part"])));
    });

    public static void StorageTerms() => Each("cache", "terms", v =>
    {
        TimeSpan Given(string name) => TimeSpan.FromMilliseconds((long)v.Root["terms_given"]![name]!);

        var options = new ResponseCacheOptions
        {
            Ttl = Given("ttl_ms"),
            StaleWhileRevalidate = Given("stale_while_revalidate_ms"),
            StaleIfError = Given("stale_if_error_ms"),
        };
        var response = new StoredResponse((int)v["status"]!, Lines(v["headers"]), default);
        var terms = Terms.Judge(response.Status, response.Headers, Text(v, "audience"), options, DateTimeOffset.UnixEpoch + Given("now_ms"));
        var item = terms.ToItem(Validators.Condition(response) is not null, []);
        TimeSpan[] times = terms.Storable ? [item.Ttl, item.Stale, item.Keep] : [];
        Equal(v["ttl_stale_keep_ms"]!.ToJsonString(), $"[{string.Join(',', times.Select(time => (long)time.TotalMilliseconds))}]");
    });

    public static void PrivateAnswers() => Each("cache", "private", v =>
    {
        var headers = Lines(v["headers"]);
        PageWriter.MakePrivate(headers);
        Equal(string.Join('\n', Texts(v["sent"]).Order()), string.Join('\n', headers.Select(header => $"{header.Key}: {header.Value}").Order()));
    });

    private static string TagOrEmpty(Func<string> tag)
    {
        try
        {
            return tag();
        }
        catch (ArgumentException)
        {
            return "";
        }
    }

    private static HeaderDictionary Lines(JsonNode? lines)
    {
        var headers = new HeaderDictionary();
        foreach (var line in Texts(lines).Select(line => line.Split(':', 2)))
        {
            headers.Append(line[0], line[1].Trim());
        }
        return headers;
    }
}
