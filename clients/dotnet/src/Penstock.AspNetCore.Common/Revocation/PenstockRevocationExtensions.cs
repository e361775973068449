using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Sets up the refusal of revoked tokens.</summary>
public static class PenstockRevocationExtensions
{
    /// <summary>Checks the token of every request that has one. It fails closed: while the server cannot be asked, no token passes.</summary>
    public static PenstockBuilder AddRevocation(this PenstockBuilder builder, Action<RevocationOptions>? configure = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.AddChecked(static options => options.Validate(), configure);
        builder.Services.TryAddSingleton<RevocationMiddleware>();
        builder.Services.TryAddEnumerable(ServiceDescriptor.Singleton<IStartupFilter, RevocationMiddleware.StartCheck>());
        return builder;
    }

    /// <summary>Adds the middleware. It belongs after authentication and authorization, and before replays and the cache.</summary>
    public static IApplicationBuilder UsePenstockRevocation(this IApplicationBuilder app) =>
        Pipeline.Use<RevocationMiddleware>(app, nameof(AddRevocation));
}
