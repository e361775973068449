using Microsoft.AspNetCore.Builder;
using Penstock;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Sets up limits, idempotency, response caching and locks together.</summary>
public static class PenstockExtensions
{
    /// <summary>Adds the client and the services of all three jobs. Their options are checked when the host starts.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="address">The server's RESP address, as <c>host:port</c>, or a connection string.</param>
    public static PenstockBuilder AddPenstock(this IServiceCollection services, string address) =>
        services.AddPenstock(options => options.Read(address));

    /// <summary>Adds the client and the services of all three jobs. Their options are checked when the host starts.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="configure">Sets the client's options. Unless it sets the address, the connection string <c>Penstock</c> is then read from configuration.</param>
    public static PenstockBuilder AddPenstock(this IServiceCollection services, Action<PenstockClientOptions>? configure = null) =>
        services.AddPenstockCore(configure).AddLimits().AddIdempotency().AddResponseCache().AddLocks();

    /// <summary>
    /// Adds the middleware of all three jobs, limits first so that replays and cache hits count. It belongs after routing,
    /// CORS, authentication and authorization, and before the framework's output and response caches.
    /// </summary>
    /// <remarks>Shedding, the reserve and revocation, if they were added, come before them all, and locks come last.</remarks>
    public static IApplicationBuilder UsePenstock(this IApplicationBuilder app)
    {
        ArgumentNullException.ThrowIfNull(app);
        app.UseOverloadIfAdded();
        if (app.ApplicationServices.GetService<RevocationMiddleware>() is not null)
        {
            app.UsePenstockRevocation();
        }
        return app.UsePenstockLimits().UsePenstockCache().UsePenstockIdempotency().UsePenstockLocks();
    }
}
