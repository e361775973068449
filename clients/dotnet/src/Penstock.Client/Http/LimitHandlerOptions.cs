namespace Penstock.Http;

/// <summary>The options of a <see cref="LimitHandler"/>.</summary>
public sealed class LimitHandlerOptions
{
    /// <summary>The limits themselves, in place of a policy of the server.</summary>
    public IReadOnlyList<Limit>? Limits { get; init; }

    /// <summary>Says whose allowance a request spends, such as an account with the vendor. By default all requests share one.</summary>
    public Func<HttpRequestMessage, string>? Tenant { get; init; }

    /// <summary>What a request is charged by limits without a unit. The default is 1.</summary>
    public Func<HttpRequestMessage, long>? Cost { get; init; }

    /// <summary>What a request is charged by the limits that count each unit.</summary>
    public Func<HttpRequestMessage, IReadOnlyDictionary<string, long>>? Units { get; init; }

    /// <summary>How long a request may wait for its turn, which counts towards <see cref="HttpClient.Timeout"/>. The default is a minute.</summary>
    public TimeSpan Wait { get; init; } = TimeSpan.FromMinutes(1);

    /// <summary>The longest pause that a 429 brings about. The default is 5 minutes.</summary>
    public TimeSpan MaxPause { get; init; } = TimeSpan.FromMinutes(5);

    internal Checks Check() => new Checks().Between(Wait, TimeSpan.Zero, TimeSpan.FromDays(1)).Timeout(MaxPause);
}
