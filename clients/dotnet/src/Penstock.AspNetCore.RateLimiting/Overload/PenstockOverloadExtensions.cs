using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Sets up protection from overload.</summary>
public static class PenstockOverloadExtensions
{
    /// <summary>Answers 503 as this process fills up, to reads before writes. It asks no server, so it also works in an outage.</summary>
    /// <param name="builder">Penstock's services.</param>
    /// <param name="capacity">How many requests this process can have in flight.</param>
    /// <param name="configure">Sets the other options.</param>
    public static PenstockBuilder AddShed(this PenstockBuilder builder, int capacity, Action<ShedOptions>? configure = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.Configure<ShedOptions>(options => options.Capacity = capacity).AddChecked(static options => options.Validate(), configure);
        builder.Services.TryAddSingleton<ShedMiddleware>();
        return builder;
    }

    /// <summary>Keeps a share of a whole fleet's capacity for critical requests. The others get a 503 once they have filled the rest.</summary>
    public static PenstockBuilder AddReserve(this PenstockBuilder builder, Action<ReserveOptions> configure)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.AddChecked(static options => options.Validate(), configure);
        builder.Services.TryAddSingleton<ReserveMiddleware>();
        return builder;
    }

    /// <summary>Sheds at this point of the pipeline, which may come before authentication. Otherwise <c>UsePenstock</c> does.</summary>
    public static IApplicationBuilder UsePenstockShed(this IApplicationBuilder app) => Use<ShedMiddleware>(app, nameof(AddShed));

    /// <summary>Keeps the reserve at this point of the pipeline, which may come before authentication. Otherwise <c>UsePenstock</c> does.</summary>
    public static IApplicationBuilder UsePenstockReserve(this IApplicationBuilder app) => Use<ReserveMiddleware>(app, nameof(AddReserve));

    internal static void UseOverloadIfAdded(this IApplicationBuilder app)
    {
        if (app.ApplicationServices.GetService<ShedMiddleware>() is not null)
        {
            app.UsePenstockShed();
        }
        if (app.ApplicationServices.GetService<ReserveMiddleware>() is not null)
        {
            app.UsePenstockReserve();
        }
    }

    private static IApplicationBuilder Use<T>(IApplicationBuilder app, string registration)
        where T : OverloadMiddleware
    {
        ArgumentNullException.ThrowIfNull(app);
        var middleware = app.ApplicationServices.GetService<T>()
            ?? throw new InvalidOperationException($"Call services.AddPenstock(...).{registration}(...) first.");
        return app.Use(middleware.InvokeAsync);
    }
}
