using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Caches the answers to GET and HEAD. When one is missing, a single request among all processes runs the handler.</summary>
/// <remarks>A property that is not set keeps the value of the controller, the group or the application.</remarks>
/// <param name="seconds">How long a response is fresh if it has no s-maxage, max-age or Expires.</param>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method)]
public sealed class CacheResponseAttribute(double seconds) : Attribute, IEndpointOptions<ResponseCacheOptions>
{
    private double? _staleWhileRevalidate;
    private double? _staleIfError;
    private bool? _perCaller;
    private bool? _perTenant;
    private bool? _sortQuery;

    /// <summary>Sets <see cref="CacheOptions.Ttl"/>.</summary>
    public double Seconds { get; } = seconds;

    /// <summary>Sets <see cref="CacheOptions.StaleWhileRevalidate"/>.</summary>
    public double StaleWhileRevalidateSeconds { get => _staleWhileRevalidate ?? 0; set => _staleWhileRevalidate = value; }

    /// <summary>Sets <see cref="CacheOptions.StaleIfError"/>.</summary>
    public double StaleIfErrorSeconds { get => _staleIfError ?? 0; set => _staleIfError = value; }

    /// <inheritdoc cref="ResponseCacheOptions.PerCaller"/>
    public bool PerCaller { get => _perCaller ?? false; set => _perCaller = value; }

    /// <inheritdoc cref="ResponseCacheOptions.PerTenant"/>
    public bool PerTenant { get => _perTenant ?? false; set => _perTenant = value; }

    /// <summary>Adds to <see cref="CacheOptions.Tags"/>.</summary>
    public string[]? Tags { get; set; }

    /// <summary>Sets <see cref="CacheQuery.Ignore"/>.</summary>
    public string[]? IgnoreQuery { get; set; }

    /// <summary>Sets <see cref="CacheQuery.Only"/>.</summary>
    public string[]? OnlyQuery { get; set; }

    /// <inheritdoc cref="CacheQuery.Sort"/>
    public bool SortQuery { get => _sortQuery ?? false; set => _sortQuery = value; }

    /// <summary>Adds to <see cref="ResponseCacheOptions.Vary"/>.</summary>
    public string[]? Vary { get; set; }

    /// <summary>Sets <see cref="ResponseCacheOptions.IgnoreCookies"/>.</summary>
    public string[]? IgnoreCookies { get; set; }

    Type INeedsMiddleware.Middleware => typeof(CacheMiddleware);

    void IEndpointOptions<ResponseCacheOptions>.Apply(ResponseCacheOptions options)
    {
        options.Ttl = TimeSpan.FromSeconds(Seconds);
        options.StaleWhileRevalidate = _staleWhileRevalidate.Seconds() ?? options.StaleWhileRevalidate;
        options.StaleIfError = _staleIfError.Seconds() ?? options.StaleIfError;
        options.PerCaller = _perCaller ?? (options.PerCaller && !PerTenant);
        options.PerTenant = _perTenant ?? (options.PerTenant && !PerCaller);
        options.Tags = [.. options.Tags, .. Tags ?? []];
        options.Vary = [.. options.Vary, .. Vary ?? []];
        options.IgnoreCookies = IgnoreCookies ?? options.IgnoreCookies;
        var query = (IgnoreQuery ?? OnlyQuery) is null ? options.Query : new() { Ignore = IgnoreQuery ?? [], Only = OnlyQuery ?? [] };
        options.Query = query with { Sort = _sortQuery ?? options.Query.Sort };
    }
}

/// <summary>Exempts an endpoint from the caching of its controller or group.</summary>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method)]
public sealed class DisableCacheAttribute : Attribute;
