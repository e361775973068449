using System.Diagnostics.Metrics;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using Penstock;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Registers <see cref="PenstockClient"/>.</summary>
public static class PenstockClientServiceCollectionExtensions
{
    /// <summary>Adds a singleton <see cref="PenstockClient"/>. Its options are checked when the host starts.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="address">The server's RESP address, as <c>host:port</c>, or a connection string.</param>
    public static IServiceCollection AddPenstockClient(this IServiceCollection services, string address) =>
        services.AddPenstockClient(options => options.Read(address));

    /// <summary>Adds a singleton <see cref="PenstockClient"/>. Its options are checked when the host starts.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="configure">Sets the options. Unless it sets the address, the connection string <c>Penstock</c> is then read from configuration.</param>
    public static IServiceCollection AddPenstockClient(this IServiceCollection services, Action<PenstockClientOptions>? configure = null)
    {
        services.AddClientOptions(configure, name: null);
        services.TryAddSingleton(provider => Create(provider, Options.Options.DefaultName));
        services.AddHostedService(provider => new BacklogDrain(provider.GetRequiredService<PenstockClient>()));
        return services;
    }

    /// <summary>Adds a further client, for another server or access key, to be injected with <c>[FromKeyedServices(name)]</c>.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="name">The service key, and the name of its options.</param>
    /// <param name="configure">Sets the options. Unless it sets the address, the connection string of that name is then read from configuration.</param>
    public static IServiceCollection AddKeyedPenstockClient(
        this IServiceCollection services, string name, Action<PenstockClientOptions>? configure = null)
    {
        ArgumentException.ThrowIfNullOrEmpty(name);
        services.AddClientOptions(configure, name);
        services.TryAddKeyedSingleton(name, (provider, _) => Create(provider, name));
        services.AddSingleton<IHostedService>(provider => new BacklogDrain(provider.GetRequiredKeyedService<PenstockClient>(name)));
        return services;
    }

    private static void AddClientOptions(this IServiceCollection services, Action<PenstockClientOptions>? configure, string? name)
    {
        services.AddChecked(static options => options.Check().Result, configure, name);
        services.AddOptions<PenstockClientOptions>(name).Configure<IServiceProvider>((options, provider) =>
        {
            // The access key of a connection string must not go to another address.
            if (!options.HasAddress && provider.GetService<IConfiguration>()?.GetConnectionString(name ?? "Penstock") is { } connectionString)
            {
                options.Read(connectionString);
            }
        });
    }

    private static PenstockClient Create(IServiceProvider provider, string name)
    {
        var options = provider.GetRequiredService<IOptionsMonitor<PenstockClientOptions>>().Get(name);
        if (provider.GetService<ILogger<PenstockClient>>() is { } logger)
        {
            options.Log += new HostLog(logger).Write;
        }
        return new(options, provider.GetService<IMeterFactory>(), provider.GetService<TimeProvider>());
    }
}
