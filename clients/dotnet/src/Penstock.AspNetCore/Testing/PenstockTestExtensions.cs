using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;
using Penstock;

namespace Microsoft.AspNetCore.Hosting;

/// <summary>Gives an application under test a <see cref="PenstockTestServer"/>.</summary>
public static class PenstockTestExtensions
{
    /// <summary>Starts a private server for the life of the host, and points every client of the host at it, whatever the application sets.</summary>
    /// <param name="host">The builder that <c>WebApplicationFactory</c> hands out.</param>
    /// <param name="config">The path of a config file with policies and tenants, or null.</param>
    /// <param name="accessKey">The secret of an access key, if that file has any.</param>
    public static IWebHostBuilder UsePenstockTestServer(this IWebHostBuilder host, string? config = null, string? accessKey = null)
    {
        ArgumentNullException.ThrowIfNull(host);
        return host.ConfigureServices(services => services
            .AddSingleton(_ => PenstockTestServer.Start(config))
            .AddSingleton<IPostConfigureOptions<PenstockClientOptions>>(provider => new PostConfigureOptions<PenstockClientOptions, PenstockTestServer>(
                name: null,
                provider.GetRequiredService<PenstockTestServer>(),
                (options, server) =>
                {
                    options.Read(server.Address);
                    (options.AccessKey, options.UseTls, options.ConfigureTls) = (accessKey, false, null);
                })));
    }
}
