using System.Collections.Immutable;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>
/// Notes what a handler reads of its client. The framework negotiates content, picks a culture and opens a session, and a filter
/// checks a key, without saying so in Vary or Cache-Control.
/// </summary>
/// <param name="context">The request.</param>
/// <param name="credentials">Null if the caller is known, since the endpoint's options then say who shares a page.</param>
internal sealed class HandlerInputs(HttpContext context, Credentials? credentials) : ISessionFeature
{
    private static readonly ImmutableSortedSet<string> Negotiated =
        ImmutableSortedSet.Create(StringComparer.OrdinalIgnoreCase, "Accept", "Accept-Charset", "Accept-Language", "Cookie");

    private readonly ISessionFeature? _session = context.Features.Get<ISessionFeature>();
    private readonly bool _wasSignedIn = context.SignedIn().Any();
    private readonly bool _hasInnerSession = context.Features.Get<ISessionFeature>() is null && HasSessionCookie(context);
    private ImmutableSortedSet<string> _read = Negotiated.Clear();
    private bool _usedSession;

    /// <summary>The request's own headers.</summary>
    public IHeaderDictionary Sent { get; } = context.Request.Headers;

    /// <summary>The copy of them that the handler gets.</summary>
    public IHeaderDictionary Headers => field ??= new WatchedHeaders(this, new Dictionary<string, StringValues>(Sent, StringComparer.OrdinalIgnoreCase));

    /// <summary>Whether the answer was made for a visitor whom the key does not name.</summary>
    /// <remarks>Of a session that is opened further in, all that shows is the read of its cookie.</remarks>
    public bool IsPersonal => _usedSession || (_hasInnerSession && _read.Contains("Cookie")) || (!_wasSignedIn && context.SignedIn().Any());

    ISession ISessionFeature.Session
    {
        get
        {
            _usedSession = true;
            return _session!.Session;
        }
        set => _session!.Session = value;
    }

    public static void AddVary(IHeaderDictionary response, IEnumerable<string> names)
    {
        string[] missing = [.. names.Except(response.Vary.Members(), StringComparer.OrdinalIgnoreCase)];
        if (missing.Length > 0)
        {
            response.Vary = StringValues.Concat(response.Vary, string.Join(", ", missing));
        }
    }

    /// <summary>Names the headers that have been read so far.</summary>
    public void AddVary(IHeaderDictionary response) => AddVary(response, _read);

    public async Task WatchAsync(Func<Task> handler)
    {
        Install(Headers, _session is null ? null : this);
        try
        {
            await handler();
        }
        finally
        {
            Install(Sent, _session);
        }
    }

    private static bool HasSessionCookie(HttpContext context) => context.Request.Headers.Cookie.Count > 0
        && context.RequestServices.GetRequiredService<IOptions<SessionOptions>>().Value.Cookie.Name is { } name && context.Request.Cookies.ContainsKey(name);

    private void Install(IHeaderDictionary headers, ISessionFeature? session)
    {
        context.Features.GetRequiredFeature<IHttpRequestFeature>().Headers = headers;
        context.Features.Set(session);
    }

    private string Note(string name)
    {
        if (Negotiated.TryGetValue(name, out var spelt) || credentials?.Includes(name) == true)
        {
            ImmutableInterlocked.Update(ref _read, static (read, header) => read.Add(header), spelt);
        }
        return name;
    }

    private sealed class WatchedHeaders(HandlerInputs inputs, Dictionary<string, StringValues> headers) : HeaderDictionary(headers), IHeaderDictionary
    {
        StringValues IHeaderDictionary.this[string key] { get => this[inputs.Note(key)]; set => this[key] = value; }

        bool IDictionary<string, StringValues>.ContainsKey(string key) => ContainsKey(inputs.Note(key));

        bool IDictionary<string, StringValues>.TryGetValue(string key, out StringValues value) => TryGetValue(inputs.Note(key), out value);
    }
}
