using System.Text;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>What the caching of responses and of values have in common.</summary>
public abstract class CacheOptions
{
    // One of the server's 256 is left for the tag of a page's URL, or the one that all values have.
    private const int MaxTags = 255;
    private const int MaxTagSize = 64 << 10;

    private static readonly TimeSpan MaxLifetime = TimeSpan.FromDays(3650);

    private protected CacheOptions()
    {
    }

    /// <summary>How long an entry is fresh, unless it has a lifetime of its own.</summary>
    public TimeSpan Ttl { get; set; }

    /// <summary>How long past its lifetime an entry is served at once while one caller rebuilds it.</summary>
    public TimeSpan StaleWhileRevalidate { get; set; }

    /// <summary>How long past its lifetime an entry stands in for a failure to rebuild it.</summary>
    public TimeSpan StaleIfError { get; set; }

    /// <summary>The greatest share of <see cref="Ttl"/>, from 0 to below 1, taken off at random so that entries do not expire together.</summary>
    public double Jitter { get; set; }

    /// <summary>Tags for every entry.</summary>
    public IReadOnlyList<string> Tags { get; set; } = [];

    /// <summary>How long a caller waits for another's load before it gets an outdated copy or an error.</summary>
    public TimeSpan Wait { get; set; } = TimeSpan.FromSeconds(10);

    /// <summary>How long the claim of a process that died holds the others up. Keep it below <see cref="Wait"/>. The default is 5 seconds.</summary>
    public TimeSpan Lock { get; set; } = TimeSpan.FromSeconds(5);

    /// <summary>How long a load may keep its claim. Then another takes over, and a background one is cancelled. The default is a minute.</summary>
    public TimeSpan LoadTimeout { get; set; } = TimeSpan.FromMinutes(1);

    /// <summary>How long the server may take over one call before that counts as an outage. The default is a second.</summary>
    public TimeSpan Timeout { get; set; } = TimeSpan.FromSeconds(1);

    internal static string TagRule => $"There may be up to {MaxTags} tags, of 1 to {MaxTagSize} bytes each.";

    internal static bool AreStorable(IReadOnlyCollection<string>? tags) =>
        tags is { Count: <= MaxTags } && tags.All(IsStorable);

    internal bool HasRoomFor(IReadOnlyCollection<string> more) => Tags.Count + more.Count <= MaxTags && AreStorable(more);

    internal static bool IsStorable(string? tag) => Encoding.UTF8.GetByteCount(tag ?? "") is > 0 and <= MaxTagSize;

    internal TimeSpan Jittered(TimeSpan ttl) => ttl * (1 - (Jitter * Random.Shared.NextDouble()));

    private protected Checks Check() => new Checks()
        .Between(Ttl, TimeSpan.Zero, MaxLifetime)
        .Between(StaleWhileRevalidate, TimeSpan.Zero, MaxLifetime)
        .Between(StaleIfError, TimeSpan.Zero, MaxLifetime)
        .That(Jitter is >= 0 and < 1, "Jitter must be at least 0 and less than 1.")
        .That(AreStorable(Tags), TagRule)
        .Timeout(Wait)
        .Timeout(Lock)
        .Timeout(LoadTimeout)
        .Timeout(Timeout);
}

/// <summary>How responses are cached. Their own Cache-Control and Expires come first, and with no TTL only those that have one are stored.</summary>
public sealed class ResponseCacheOptions : CacheOptions
{
    /// <summary>Whether each caller has its own entries, which lets the requests of known callers use the cache.</summary>
    public bool PerCaller { get; set; }

    /// <summary>Whether the callers of a tenant share entries. Set it only where all who may see a page see the same.</summary>
    public bool PerTenant { get; set; }

    /// <summary>Which parameters are part of the key. By default all are, in the order that the client sent.</summary>
    public CacheQuery Query { get; set; } = new();

    /// <summary>Request headers that are part of the key, beside those in the Vary of a response.</summary>
    public IReadOnlyList<string> Vary { get; set; } = [];

    /// <summary>Cookies that are no credentials, such as _ga*. They are taken out of the request that fills an entry.</summary>
    public IReadOnlyList<string> IgnoreCookies { get; set; } = [];

    /// <summary>Gets a further part of the key, such as the class of the client's device, from the request as the handler will get it.</summary>
    /// <remarks>Responses leave as private, since no cache downstream can tell them apart.</remarks>
    public Func<HttpContext, string?>? Key { get; set; }

    /// <summary>Whether to obey no-cache, max-age=0 and no-store in a request. Any client can then make the handler run.</summary>
    public bool AllowNoCache { get; set; }

    /// <summary>Whether a stale response is rebuilt within the request that finds it, and not by a copy of that request in the background.</summary>
    public bool ForegroundRefresh { get; set; }

    /// <summary>The largest body to store. The default, and the most, is 4 MiB.</summary>
    public int MaxResponseSize { get; set; } = StoredResponse.MaxSize;

    /// <summary>How long requests run concurrently after a response that could not be stored. The default is 5 seconds.</summary>
    public TimeSpan PassTtl { get; set; } = TimeSpan.FromSeconds(5);

    internal ResponseCacheOptions Copy() => (ResponseCacheOptions)MemberwiseClone();

    internal ValidateOptionsResult Validate() => Check()
        .That(!(PerCaller && PerTenant), "Set PerCaller or PerTenant, not both.")
        .That(MaxResponseSize is > 0 and <= StoredResponse.MaxSize, "MaxResponseSize must be from 1 byte to 4 MiB.")
        .That(AreNames(Query?.Ignore, "&=,") && AreNames(Query?.Only, "&=,"), "Each item of Query.Ignore and Query.Only must be one name.")
        .That(Query is not { Ignore.Count: > 0, Only.Count: > 0 }, "Set Query.Ignore or Query.Only, not both.")
        .That(AreNames(IgnoreCookies, ";=, \t"), "Each item of IgnoreCookies must be one name.")
        .That(
            Vary?.All(name => name?.Length > 0 && name.All(c => char.IsAsciiLetterOrDigit(c) || "!#$%&'+-.^_`|~".Contains(c))) == true,
            "Each item of Vary must name one header in full, with no *.")
        .Timeout(PassTtl)
        .Result;

    private static bool AreNames(IReadOnlyList<string>? names, string separators) =>
        names?.All(name => name?.Length > 0 && !name.AsSpan().ContainsAny(separators)) == true;
}

/// <summary>How <see cref="PenstockCache"/> caches values. They are fresh for 5 minutes, and a caller waits for up to a minute.</summary>
public sealed class ValueCacheOptions : CacheOptions
{
    /// <summary>Creates the default options.</summary>
    public ValueCacheOptions() => (Ttl, Wait) = (TimeSpan.FromMinutes(5), TimeSpan.FromMinutes(1));

    /// <summary>Goes before every key and tag of a value, to keep apart applications that share a namespace.</summary>
    public string KeyPrefix { get; set; } = "";

    internal ValidateOptionsResult Validate() => Check().That(Ttl > TimeSpan.Zero, "Ttl must be above zero.")
        .That(KeyPrefix is not null && AreStorable([KeyPrefix + "*"]), "KeyPrefix must be able to begin a tag. " + TagRule).Result;
}
