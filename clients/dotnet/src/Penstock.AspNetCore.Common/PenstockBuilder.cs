using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc.ApiExplorer;
using Microsoft.AspNetCore.Routing;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Penstock;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Configures Penstock's services.</summary>
public sealed class PenstockBuilder
{
    internal PenstockBuilder(IServiceCollection services) => Services = services;

    /// <summary>The application's services.</summary>
    public IServiceCollection Services { get; }

    /// <summary>Sets <see cref="PenstockOptions.Identify"/>, which names the tenant and caller of a request.</summary>
    public PenstockBuilder Identify(Func<HttpContext, (string? Tenant, string? Caller)> identify)
    {
        ArgumentNullException.ThrowIfNull(identify);
        return Configure(options => options.Identify = identify);
    }

    /// <summary>Sets the options that all the middleware shares.</summary>
    public PenstockBuilder Configure(Action<PenstockOptions> configure)
    {
        Services.Configure(configure);
        return this;
    }
}

/// <summary>Registers what Penstock's ASP.NET Core packages share.</summary>
public static class PenstockCoreServiceCollectionExtensions
{
    /// <summary>Adds the client and no middleware, for an application that installs only some of the packages.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="address">The server's RESP address, as <c>host:port</c>, or a connection string.</param>
    public static PenstockBuilder AddPenstockCore(this IServiceCollection services, string address) =>
        services.AddPenstockCore(options => options.Read(address));

    /// <summary>Adds the client and no middleware, for an application that installs only some of the packages.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="configure">Sets the client's options. Unless it sets the address, the connection string <c>Penstock</c> is then read from configuration.</param>
    public static PenstockBuilder AddPenstockCore(this IServiceCollection services, Action<PenstockClientOptions>? configure = null)
    {
        services.AddPenstockClient(configure).AddLogging().AddMetrics();
        services.AddChecked<PenstockOptions>(static options => options.Validate(), configure: null);
        services.AddOptions<PenstockOptions>()
            .Configure<IServiceProvider>(static (options, provider) => options.Read(provider.GetService<IConfiguration>()?.GetSection("Penstock")));
        services.TryAddSingleton(TimeProvider.System);
        services.TryAddSingleton<Requester>();
        services.TryAddSingleton<Reporter>();
        services.TryAddSingleton(PoolSignals.Spill);
        services.TryAddSingleton<Pipeline>();
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IStartupFilter, Pipeline.StartCheck>());
        services.TryAddEnumerable(ServiceDescriptor.Singleton<MatcherPolicy, Pipeline.OrderCheck>());
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IApiDescriptionProvider, ApiDescriptions>());
        return new PenstockBuilder(services);
    }
}
