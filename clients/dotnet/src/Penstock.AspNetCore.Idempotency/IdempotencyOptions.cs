using System.Data;
using System.Text;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>How requests with an idempotency key are run and replayed. An endpoint starts from the application's options.</summary>
public sealed class IdempotencyOptions
{
    internal static readonly TimeSpan MaxRetention = TimeSpan.FromDays(90);

    private static readonly TimeSpan Millisecond = TimeSpan.FromMilliseconds(1);

    /// <summary>Whether a request without a key gets a 400. Otherwise it runs as usual.</summary>
    public bool Required { get; set; }

    /// <summary>How long an answer is kept. The default is 24 hours. The most is 90 days, for which an unknown outcome is held.</summary>
    public TimeSpan Retention { get; set; } = TimeSpan.FromHours(24);

    /// <summary>
    /// How long this process may stay silent before the outcome counts as unknown. It is renewed while the handler runs, so
    /// it does not bound the handler. Null means 30 seconds, or <see cref="Retention"/> if that is shorter.
    /// </summary>
    public TimeSpan? Lock { get; set; }

    /// <summary>How long a duplicate waits for the first request's answer before it gets a 409. The default is not at all.</summary>
    public TimeSpan Wait { get; set; }

    /// <summary>
    /// What follows an exception or a lapsed lock. With <see cref="OnUnknown.Retry"/> the next request runs the handler again,
    /// also after a 5xx, so the handler must look at <see cref="IIdempotencyFeature.Attempt"/>.
    /// </summary>
    public OnUnknown OnUnknown { get; set; }

    /// <summary>Is asked what became of a held key, so that no person has to.</summary>
    public IdempotencyResolver? Resolver { get; set; }

    /// <summary>
    /// Runs the handler in a PostgreSQL transaction, which it gets from <c>GetTransaction</c>, and commits its answer in
    /// the same one. A 4xx is stored without the handler's writes. A 5xx or an exception rolls back and frees the key.
    /// </summary>
    public IdempotencyDatabase? Database { get; set; }

    /// <summary>That of the transaction, with <see cref="Database"/>. The default is the provider's, which is read committed for Npgsql.</summary>
    public IsolationLevel IsolationLevel { get; set; } = IsolationLevel.Unspecified;

    /// <summary>The methods that the middleware acts on. Null means POST, PUT, PATCH and DELETE.</summary>
    public IReadOnlyList<string>? Methods { get; set; }

    /// <summary>The header that holds the key, quoted or bare.</summary>
    public string KeyHeader { get; set; } = "Idempotency-Key";

    /// <summary>In place of <see cref="KeyHeader"/>: finds the key in the request and its body, or returns null.</summary>
    public Func<HttpContext, ReadOnlyMemory<byte>, string?>? KeySelector
    {
        get;
        set => (field, KeyFromJson) = (value, value is null ? KeyFromJson : null);
    }

    /// <summary>In place of <see cref="KeyHeader"/> or <see cref="KeySelector"/>: a JSON pointer, such as <c>/data/id</c>, to a string or number in the body.</summary>
    public string? KeyFromJson { get; set; }

    /// <summary>Whether to replay for a known key whatever the request holds. It suits webhooks, whose redeliveries may differ.</summary>
    public bool NoFingerprint { get; set; }

    /// <summary>
    /// Whether an answer is stored. If not, the key goes back to what it was, so the handler must have had no effect. The
    /// default is <see cref="StoreFinal"/>. A 408, 502 or 504 that would be stored makes the outcome unknown instead.
    /// </summary>
    public Func<HttpResponse, bool> ShouldStore { get; set; } = StoreFinal;

    /// <summary>
    /// Picks the exceptions that are final answers. What the application's exception handler makes of one is treated as if the
    /// handler had returned it, and any other leaves the outcome unknown. Null takes those that are answered with a storable 4xx.
    /// </summary>
    public Func<Exception, bool>? IsFinal { get; set; }

    /// <summary>
    /// Bounds the body of a request with a key, which is buffered, in a temporary file above 10 MiB. Zero, the default, leaves
    /// that to the server's limit for the endpoint. The most is 1 GiB.
    /// </summary>
    public int MaxRequestSize { get; set; }

    /// <summary>Bounds a stored answer, headers included. The default, and the most, is 4 MiB.</summary>
    public int MaxResponseSize { get; set; } = StoredResponse.MaxSize;

    /// <summary>Bounds each call to the server or to the database. The default is 3 seconds.</summary>
    public TimeSpan Timeout { get; set; } = HeldClaim.DefaultTimeout;

    /// <summary>How long a client waits while a failed save is retried. Then it gets a 503, and the retries go on. The default is 10 seconds.</summary>
    public TimeSpan SaveWait { get; set; } = HeldClaim.DefaultSaveWait;

    /// <summary>How long a flushed answer is held for its handler to return, before it starts to stream.</summary>
    internal TimeSpan FlushGrace { get; set; } = TimeSpan.FromMilliseconds(50);

    /// <summary>How long a request that has a table waits for the store before it goes on without it.</summary>
    internal TimeSpan StoreGrace { get; set; } = TimeSpan.FromSeconds(1);

    internal TimeSpan StoreTimeout => Database is not null && StoreGrace < Timeout ? StoreGrace : Timeout;

    internal bool KeyIsInBody => KeySelector is not null || KeyFromJson is not null;

    /// <summary>True only for a 2xx, so that a failed webhook is handled again when it is redelivered.</summary>
    public static bool StoreSuccess(HttpResponse response)
    {
        ArgumentNullException.ThrowIfNull(response);
        return response.MeantStatus() is >= 200 and < 300;
    }

    /// <summary>True for every answer but those that ask the client to try again: 401, 403, 425, 429, and 503 with Retry-After.</summary>
    public static bool StoreFinal(HttpResponse response)
    {
        ArgumentNullException.ThrowIfNull(response);
        return response.MeantStatus() switch
        {
            401 or 403 or 425 or 429 => false,
            503 => response.Headers.Joined("Retry-After").Length == 0,
            _ => true,
        };
    }

    internal bool ActsOn(string method) =>
        Methods?.Contains(method, StringComparer.OrdinalIgnoreCase)
        ?? (HttpMethods.IsPost(method) || HttpMethods.IsPut(method) || HttpMethods.IsPatch(method) || HttpMethods.IsDelete(method));

    internal IdempotencyOptions Copy() => (IdempotencyOptions)MemberwiseClone();

    internal ValidateOptionsResult Validate() => new Checks()
        .Between(Retention, Millisecond, MaxRetention)
        .Between(Lock ?? Retention, Millisecond, Retention, nameof(Lock))
        .Between(Wait, TimeSpan.Zero, TimeSpan.FromDays(1))
        .Timeout(Timeout)
        .Timeout(SaveWait)
        .That(Enum.IsDefined(OnUnknown), "OnUnknown must be Hold or Retry.")
        .That(Resolver is null or { Name.Length: > 0, Ask: not null } && Encoding.UTF8.GetByteCount(Resolver?.Name ?? "") <= 128, "Resolver needs Ask, and a Name of 1 to 128 bytes.")
        .That(Resolver is null || (OnUnknown == OnUnknown.Hold && Database is null), "Resolver would never be asked, since no outcome is held with a Database or OnUnknown.Retry.")
        .That(Methods?.All(m => HeaderRules.IsToken(m) && !HttpMethods.IsHead(m)) != false, "Methods must be HTTP methods other than HEAD.")
        .That(HeaderRules.IsToken(KeyHeader), "KeyHeader must be a header name.")
        .That(KeyFromJson is null || JsonKey.IsPointer(KeyFromJson), $"KeyFromJson must be a JSON pointer such as /data/id, not \"{KeyFromJson}\".")
        .That(ShouldStore is not null, "ShouldStore must not be null.")
        .That(MaxRequestSize is >= 0 and <= RequestBody.MaxSize, "MaxRequestSize must be from 0 to 1 GiB.")
        .That(MaxResponseSize is > 0 and <= StoredResponse.MaxSize, "MaxResponseSize must be from 1 byte to 4 MiB.")
        .Result;
}
