using System.Net;
using System.Reflection;
using System.Text;
using System.Text.Json.Nodes;

namespace Penstock.Tests;

/// <summary>The vectors that the Go implementation is checked against.</summary>
internal static class FormatTests
{
    public static void Keys() => Each("vectors", "keys", v =>
        Equal(Text(v, "stored"), IdempotencyKey.Scoped(new Identity(Text(v, "tenant"), Text(v, "caller")), Text(v, "key"))));

    public static void KeyHeaders() => Each("vectors", "key_headers", v =>
    {
        var fault = IdempotencyKey.Parse(Texts(v["lines"]), out var key);
        Equal(v["error"] is null ? KeyFault.None : Enum.Parse<KeyFault>(string.Concat(Text(v, "error").Where(char.IsLetter)), ignoreCase: true), fault);
        Equal(Text(v, "key"), fault == KeyFault.None ? key : "");
    });

    public static void Fingerprints() => Each("vectors", "fingerprints", v =>
    {
        var body = v["body"] is null ? Convert.FromBase64String(Text(v, "body_base64")) : Encoding.UTF8.GetBytes(Text(v, "body"));
        Equal(Text(v, "fingerprint"), Fingerprint.Of(Text(v, "method"), Text(v, "target"), Text(v, "content_type"), new MemoryStream(body)));
    });

    public static void AMultipartBodyIsCutWhereverItsBoundariesFall()
    {
        var random = new Random(1);
        for (var first = (64 << 10) - 16; first < (64 << 10) + 4; first++)
        {
            string[] pieces = ["", new('a', first), "", new('b', random.Next(200_000)), "--"];
            using var want = new Digest().Add("penstock-fingerprint-1").Add("POST").Add("/").Add("");
            Array.ForEach(pieces, piece => want.Add(piece));
            var body = new MemoryStream(Encoding.UTF8.GetBytes(string.Join("\n--cut", pieces)[1..]));
            Equal(want.ToHex(), Fingerprint.Of("POST", "/", "multipart/form-data; boundary=cut", body));
        }
    }

    public static void CredentialDigests() => Each("vectors", "credentials", v =>
    {
        var (credentials, headers) = (new Credentials(Texts(v["credential_headers"])), Headers(v["headers"]));
        var certificate = Convert.FromBase64String(Text(v, "certificate_base64"));
        Equal(Text(v, "digest"), credentials.Digest(headers, certificate, []));
        Equal(Text(v, "digest_v1"), credentials.DigestV1(headers, certificate));
        Equal((bool)v["present"]!, credentials.ArePresent(headers) || certificate.Length > 0);
    });

    public static void CredentialHeaderNames() => Each("vectors", "credential_names", v =>
        Array.ForEach(Texts(v["names"]), name => Equal(Enum.Parse<HeaderRole>(Text(v, "role"), ignoreCase: true), CredentialNames.RoleOf(name), name)));

    public static void CookieNames() => Each("vectors", "cookie_names", v =>
        Array.ForEach(Texts(v["names"]), name => Equal((bool)v["counts"]!, !CredentialNames.NamesNobody(name), name)));

    public static void HeadersOfReplays() => Each("vectors", "replay_headers", v =>
    {
        var stored = Headers(v["answer"]);
        ReplayHeaders.MarkEchoes(stored, Headers(v["request"]));
        Equal(Text(v, "echoed"), stored["Penstock-Echoed"].ToString());
        var kept = ReplayHeaders.FitToRetry(stored, Headers(v["retry"])).Keys;
        Equal(string.Join(' ', Texts(v["kept"])), string.Join(' ', kept.Order(StringComparer.Ordinal)));
    });

    public static void LockSpellings() => Each("locks", "spellings", v =>
        Array.ForEach(Texts(v["values"]), value => Equal(Text(v, "plain"), Spelling.Plain(value))));

    public static void Responses() => Each("vectors", "responses", v =>
    {
        var response = new StoredResponse((int)v["status"]!, Headers(v["headers"]), Convert.FromBase64String(Text(v, "body_base64")))
        {
            Trailers = Headers(v["trailers"]),
            TooLarge = (bool)v["too_large"]!,
        };
        Equal(Text(v, "stored_hex"), Hex(response));
        Equal(Text(v, "stored_hex"), Hex(StoredResponse.Parse(Convert.FromHexString(Text(v, "stored_hex")))!));
    });

    public static void NotResponses() => Each("vectors", "not_responses", v => Equal(null, StoredResponse.Parse(Convert.FromHexString((string)v!))));

    public static void CacheKeys() => Each("cache", "keys", v =>
    {
        var page = Page.Of(Text(v, "host"), Text(v, "target"));
        Equal((Text(v, "key"), Text(v, "tag")), (page.Key(Text(v, "tenant"), Text(v, "caller")), page.Tag));
    });

    public static void CacheVariants() => Each("cache", "variants", v =>
    {
        var names = Variants.Names(Texts(v["vary"]));
        Equal(string.Join(' ', Texts(v["names"])), string.Join(' ', names));
        Equal(Text(v, "variant"), Variants.Of(names, Headers(v["request"])));
    });

    public static void CacheEntries() => Each("cache", "entries", v =>
    {
        byte[] stored = [.. Encoding.UTF8.GetBytes(Text(v, "line")), .. Convert.FromHexString(Text(v, "response_hex"))];
        Equal(Convert.ToHexString(stored), Convert.ToHexString(Entry(v).Encode()));
        Equal(Convert.ToHexString(stored), Convert.ToHexString(PageEntry.Parse(stored)!.Encode()));
    });

    public static void CacheRedirects() => Each("cache", "redirects", v => Equal(
        Text(v, "suffix"), Entry(Section("cache", "entries")[(int)v["entry"]!]!).Redirect(Text(v, "audience"), Headers(v["request"])) ?? ""));

    public static void NotCacheEntries() => Each("cache", "not_entries", v => Equal(null, PageEntry.Parse(Encoding.UTF8.GetBytes((string)v!))));

    public static void ProblemsAreThoseOfTheManual()
    {
        var manual = File.ReadAllText(Path.Combine(Setting("ROOT"), "docs", "reference", "shared-format.md"));
        var problems = typeof(Problem).GetFields(BindingFlags.Public | BindingFlags.Static).Select(field => field.GetValue(null)).OfType<Problem>().ToList();
        True(problems.Count > 10);
        problems.ForEach(p => True(manual.Contains($"| `{p.Name}` | {p.Status} | {p.Title} |", StringComparison.Ordinal), p.Name));
    }

    public static Task ALoneSurrogateIsNoKey() => Throws<ArgumentException>(() => Task.FromResult(KeyPart.Escape("a\ud800")));

    public static void ClientAddresses()
    {
        var addresses = new ClientAddress([IPNetwork.Parse("10.0.0.0/8")]);
        foreach (var (peer, forwarded, want) in new[]
        {
            ("192.0.2.1", "198.51.100.7", "192.0.2.1"),
            ("::ffff:192.0.2.1", "", "192.0.2.1"),
            ("2001:db8:1:2:3:4:5:6", "", "2001:db8:1:2::/64"),
            ("10.0.0.1", "203.0.113.9, 198.51.100.7:4000, 10.0.0.2", "198.51.100.7"),
            ("::ffff:10.0.0.1", "[2001:db8::1]:443", "2001:db8::/64"),
            ("10.0.0.1", "198.51.100.7, unknown", "10.0.0.1"),
            ("10.0.0.1", "7", "10.0.0.1"),
        })
        {
            var context = new DefaultHttpContext { Connection = { RemoteIpAddress = IPAddress.Parse(peer) } };
            context.Request.Headers["X-Forwarded-For"] = forwarded;
            Equal(want, addresses.Of(context), $"{peer} for {forwarded}");
        }
    }

    internal static JsonArray Section(string file, string name) =>
        JsonNode.Parse(File.ReadAllText(Path.Combine(Setting("ROOT"), "internal", "httpx", "format", "testdata", file + ".json")))![name]!.AsArray();

    internal static void Each(string file, string section, Action<JsonNode> check)
    {
        var vectors = Section(file, section);
        True(vectors.Count > 0);
        foreach (var vector in vectors)
        {
            try
            {
                check(vector!);
            }
            catch (Exception e)
            {
                throw new InvalidOperationException($"in {vector!.ToJsonString()}", e);
            }
        }
    }

    private static PageEntry Entry(JsonNode v) => new(Text(v, "audience"), Texts(v["vary"]), Text(v, "variant"))
    {
        Born = DateTimeOffset.FromUnixTimeMilliseconds((long)v["born_ms"]!),
        Lifetime = TimeSpan.FromMilliseconds((long)v["lifetime_ms"]!),
        StaleIfError = TimeSpan.FromMilliseconds((long)v["stale_if_error_ms"]!),
        Tags = Texts(v["tags"]),
        Response = (bool)v["pass"]! ? null : StoredResponse.Parse(Convert.FromHexString(Text(v, "response_hex"))),
    };

    private static string Hex(StoredResponse response) => Convert.ToHexStringLower(response.Encode().Span);

    internal static string Text(JsonNode vector, string name) => (string?)vector[name] ?? "";

    internal static string[] Texts(JsonNode? list) => [.. list?.AsArray().Select(item => (string)item!) ?? []];

    internal static HeaderDictionary Headers(JsonNode? map)
    {
        var headers = new HeaderDictionary();
        foreach (var (name, lines) in map?.AsObject() ?? [])
        {
            headers[name] = Texts(lines);
        }
        return headers;
    }
}
