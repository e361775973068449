using Microsoft.AspNetCore.DataProtection.KeyManagement;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.OutputCaching;
using Microsoft.Extensions.Caching.Distributed;
using Microsoft.Extensions.Caching.Hybrid;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Options;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Sets up caching.</summary>
public static class PenstockCacheExtensions
{
    /// <summary>Adds the services of the middleware and <see cref="PenstockCache"/>, and sets the options that endpoints start from.</summary>
    public static PenstockBuilder AddResponseCache(this PenstockBuilder builder, Action<ResponseCacheOptions>? configure = null)
    {
        AddValueCache(builder, configure: null).AddChecked(static options => options.Validate(), configure);
        if (builder.Services.All(service => service.ServiceType != typeof(CacheMiddleware)))
        {
            // First, so that it is outside the middleware that other startup filters add.
            builder.Services.AddSingleton<CacheMiddleware>().Insert(0, ServiceDescriptor.Singleton<IStartupFilter, PipelineEdge.Filter>());
        }
        return builder;
    }

    /// <summary>Makes <see cref="PenstockCache"/> the application's <see cref="HybridCache"/>, and sets its options.</summary>
    public static PenstockBuilder AddHybridCache(this PenstockBuilder builder, Action<ValueCacheOptions>? configure = null)
    {
        AddValueCache(builder, configure).AddSingleton<HybridCache>(provider => provider.GetRequiredService<PenstockCache>());
        return builder;
    }

    /// <summary>Keeps the application's <see cref="IDistributedCache"/>, and with it any sessions, on the server.</summary>
    /// <param name="builder">Penstock's services.</param>
    /// <param name="keyPrefix">Goes before every key, to keep apart applications that share a namespace.</param>
    public static PenstockBuilder AddDistributedCache(this PenstockBuilder builder, string keyPrefix = "")
    {
        ArgumentNullException.ThrowIfNull(builder);
        ArgumentNullException.ThrowIfNull(keyPrefix);
        builder.Services.AddSingleton<IBufferDistributedCache>(provider => new DistributedCache(provider.GetRequiredService<PenstockClient>(), keyPrefix));
        builder.Services.AddSingleton<IDistributedCache>(provider => provider.GetRequiredService<IBufferDistributedCache>());
        return builder;
    }

    /// <summary>Keeps the entries of the built-in output cache on the server. That middleware loads once in each process, not once in all.</summary>
    /// <param name="builder">Penstock's services.</param>
    /// <param name="keyPrefix">Goes before every key and tag, to keep apart applications that share a namespace.</param>
    public static PenstockBuilder AddOutputCacheStore(this PenstockBuilder builder, string keyPrefix = "")
    {
        ArgumentNullException.ThrowIfNull(builder);
        ArgumentNullException.ThrowIfNull(keyPrefix);
        builder.Services.TryAddSingleton<LocalValues>();
        builder.Services.TryAddSingleton<Invalidations>();
        builder.Services.AddSingleton<IOutputCacheStore>(provider => ActivatorUtilities.CreateInstance<OutputCacheStore>(provider, keyPrefix));
        return builder;
    }

    /// <summary>Keeps the data-protection key ring on the server, so that every instance can read the others' cookies and tokens.</summary>
    /// <param name="builder">Penstock's services.</param>
    /// <param name="applicationName">Names the ring, and is set as the application's name for data protection.</param>
    public static PenstockBuilder AddKeyRing(this PenstockBuilder builder, string applicationName)
    {
        ArgumentNullException.ThrowIfNull(builder);
        ArgumentException.ThrowIfNullOrEmpty(applicationName);
        builder.Services.AddDataProtection(options => options.ApplicationDiscriminator = applicationName);
        builder.Services.AddOptions<KeyManagementOptions>()
            .Configure<PenstockClient>((options, client) => options.XmlRepository = new KeyRing(client, applicationName));
        return builder;
    }

    /// <summary>Adds the middleware. It belongs after routing, CORS, authentication, authorization and limits.</summary>
    public static IApplicationBuilder UsePenstockCache(this IApplicationBuilder app) => Pipeline.Use<CacheMiddleware>(app, nameof(AddResponseCache));

    /// <summary>Caches the answers to GET and HEAD. When one is missing, a single request among all processes runs the handler.</summary>
    /// <remarks>
    /// A request with a known caller or a signed-in user, or for an endpoint that requires authorization, bypasses the cache
    /// unless PerCaller or PerTenant is set. Other requests with credentials or cookies use only answers marked public. An answer
    /// that is private, sets a cookie or uses the session is never shared. A successful unsafe request invalidates its URL.
    /// </remarks>
    /// <param name="builder">An endpoint or a group.</param>
    /// <param name="ttl">How long a response is fresh if it has no s-maxage, max-age or Expires.</param>
    /// <param name="configure">Changes further options for these endpoints.</param>
    public static TBuilder CacheResponse<TBuilder>(this TBuilder builder, TimeSpan ttl, Action<ResponseCacheOptions>? configure = null)
        where TBuilder : IEndpointConventionBuilder =>
        builder.CacheResponse(options =>
        {
            options.Ttl = ttl;
            configure?.Invoke(options);
        });

    /// <summary>Caches the answers to GET and HEAD, for as long as they or the options say.</summary>
    /// <param name="builder">An endpoint or a group.</param>
    /// <param name="configure">Changes the options for these endpoints.</param>
    public static TBuilder CacheResponse<TBuilder>(this TBuilder builder, Action<ResponseCacheOptions>? configure = null)
        where TBuilder : IEndpointConventionBuilder =>
        Pipeline.Require(builder, new EndpointOptions<ResponseCacheOptions>(typeof(CacheMiddleware), configure));

    /// <summary>Exempts endpoints from the caching of their group.</summary>
    public static TBuilder DisableCache<TBuilder>(this TBuilder builder)
        where TBuilder : IEndpointConventionBuilder =>
        builder.WithMetadata(new DisableCacheAttribute());

    /// <summary>Tags the response that is being built, as a Cache-Tag header does. It does nothing if that is not going to be stored.</summary>
    public static void AddCacheTags(this HttpContext context, params string[] tags)
    {
        ArgumentNullException.ThrowIfNull(context);
        if (context.Features.Get<ResponseTags>() is { } collected)
        {
            Array.ForEach(tags, collected.Add);
        }
    }

    private static IServiceCollection AddValueCache(PenstockBuilder builder, Action<ValueCacheOptions>? configure)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.AddChecked(static options => options.Validate(), configure);
        builder.Services.TryAddSingleton<LocalValues>();
        builder.Services.TryAddSingleton<Invalidations>();
        builder.Services.TryAddSingleton(provider => new PenstockCache(
            provider.GetRequiredService<PenstockClient>(),
            provider.GetRequiredService<IOptions<ValueCacheOptions>>().Value,
            provider.GetRequiredService<Reporter>(),
            provider));
        return builder.Services;
    }
}
