using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>
/// Notes what a handler reads of its client. The framework negotiates content, picks a culture and opens a session without
/// saying so in Vary or Cache-Control.
/// </summary>
internal sealed class HandlerInputs : ISessionFeature
{
    private static readonly string[] Negotiated = ["Accept", "Accept-Charset", "Accept-Language", "Cookie"];

    private readonly HttpContext _context;
    private readonly ISessionFeature? _session;
    private readonly bool _wasSignedIn;
    private readonly bool[] _read = new bool[Negotiated.Length];
    private bool _usedSession;

    public HandlerInputs(HttpContext context)
    {
        (_context, _session, _wasSignedIn) = (context, context.Features.Get<ISessionFeature>(), context.IsSignedIn());
        Sent = context.Request.Headers;
        Headers = new WatchedHeaders(this, new Dictionary<string, StringValues>(Sent, StringComparer.OrdinalIgnoreCase));
    }

    /// <summary>The request's own headers.</summary>
    public IHeaderDictionary Sent { get; }

    /// <summary>The copy of them that the handler gets.</summary>
    public IHeaderDictionary Headers { get; }

    /// <summary>Whether the answer was made for a visitor whom the key does not name.</summary>
    public bool IsPersonal => _usedSession || (!_wasSignedIn && _context.IsSignedIn());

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
    public void AddVary(IHeaderDictionary response) => AddVary(response, Negotiated.Where((_, i) => _read[i]));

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

    private void Install(IHeaderDictionary headers, ISessionFeature? session)
    {
        _context.Features.GetRequiredFeature<IHttpRequestFeature>().Headers = headers;
        _context.Features.Set(session);
    }

    private string Note(string name)
    {
        if (Array.FindIndex(Negotiated, other => other.Equals(name, StringComparison.OrdinalIgnoreCase)) is >= 0 and var i)
        {
            _read[i] = true;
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
