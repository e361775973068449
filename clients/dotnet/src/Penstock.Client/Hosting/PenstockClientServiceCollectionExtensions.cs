using System.Diagnostics.Metrics;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using Penstock;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Registers <see cref="PenstockClient"/> and its health check.</summary>
public static class PenstockClientServiceCollectionExtensions
{
    /// <summary>Adds a singleton <see cref="PenstockClient"/>. Its options are checked when the host starts.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="address">The server's RESP address, as <c>host:port</c>.</param>
    public static IServiceCollection AddPenstockClient(this IServiceCollection services, string address) =>
        services.AddPenstockClient(options => options.Address = address);

    /// <summary>Adds a singleton <see cref="PenstockClient"/>. Its options are checked when the host starts.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="configure">Sets the options, or null where they are bound from configuration.</param>
    public static IServiceCollection AddPenstockClient(this IServiceCollection services, Action<PenstockClientOptions>? configure = null)
    {
        services.AddChecked(static options => options.Validate(), configure);
        services.TryAddSingleton(provider => Create(provider, Options.Options.DefaultName));
        services.AddHostedService(provider => new BacklogDrain(provider.GetRequiredService<PenstockClient>()));
        return services;
    }

    /// <summary>Adds a further client, for another server or access key, to be injected with <c>[FromKeyedServices(name)]</c>.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="name">The service key, and the name of its options.</param>
    /// <param name="configure">Sets the options, or null where they are bound from configuration.</param>
    public static IServiceCollection AddKeyedPenstockClient(
        this IServiceCollection services, string name, Action<PenstockClientOptions>? configure = null)
    {
        ArgumentException.ThrowIfNullOrEmpty(name);
        services.AddChecked(static options => options.Validate(), configure, name);
        services.TryAddKeyedSingleton(name, (provider, _) => Create(provider, name));
        services.AddSingleton<IHostedService>(provider => new BacklogDrain(provider.GetRequiredKeyedService<PenstockClient>(name)));
        return services;
    }

    /// <summary>Adds a check that the server answers and accepts the access key. It reports degraded while room is short.</summary>
    /// <param name="builder">The application's health checks.</param>
    /// <param name="clientName">The name of a keyed client, or null for the default one.</param>
    /// <param name="failureStatus">What to report on failure. The default is unhealthy.</param>
    /// <param name="tags">Tags by which to filter health checks.</param>
    public static IHealthChecksBuilder AddPenstock(
        this IHealthChecksBuilder builder, string? clientName = null, HealthStatus? failureStatus = null, IEnumerable<string>? tags = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        return builder.Add(new HealthCheckRegistration(
            clientName is null ? "penstock" : $"penstock:{clientName}",
            provider => new PenstockHealthCheck(provider.GetRequiredKeyedService<PenstockClient>(clientName), provider.GetServices<LocalPool>()),
            failureStatus,
            tags));
    }

    private static PenstockClient Create(IServiceProvider provider, string name) => new(
        provider.GetRequiredService<IOptionsMonitor<PenstockClientOptions>>().Get(name),
        provider.GetService<ILoggerFactory>(),
        provider.GetService<IMeterFactory>(),
        provider.GetService<TimeProvider>());
}
