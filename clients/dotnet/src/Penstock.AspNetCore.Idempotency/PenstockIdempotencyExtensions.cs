using System.Data.Common;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Sets up idempotent replay.</summary>
public static class PenstockIdempotencyExtensions
{
    /// <summary>Adds the services of the middleware, and sets the options that endpoints start from.</summary>
    public static PenstockBuilder AddIdempotency(this PenstockBuilder builder, Action<IdempotencyOptions>? configure = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.AddChecked(static options => options.Validate(), configure);
        builder.Services.TryAddSingleton<Questions>();
        builder.Services.TryAddSingleton<IdempotencyMiddleware>();
        builder.Services.TryAddSingleton<IRetryAnswers>(services => services.GetRequiredService<IdempotencyMiddleware>());
        builder.Services.TryAddEnumerable(ServiceDescriptor.Singleton<IStartupFilter, OutermostMiddleware>());
        return builder;
    }

    /// <summary>Adds the middleware. It belongs after routing, CORS, authentication, authorization and limits.</summary>
    public static IApplicationBuilder UsePenstockIdempotency(this IApplicationBuilder app) =>
        Pipeline.Use<IdempotencyMiddleware>(app, nameof(AddIdempotency));

    /// <summary>Runs a request that has an idempotency key at most once, and gives every retry the first answer.</summary>
    /// <remarks>
    /// The handler's own commit and the saving of its answer are two steps. If the process dies between them, retries are
    /// told that the outcome is unknown: see <see cref="IdempotencyOptions.OnUnknown"/>. <see cref="IdempotencyOptions.Database"/> makes them one.
    /// </remarks>
    /// <param name="builder">An endpoint or a group.</param>
    /// <param name="configure">Changes the options for these endpoints.</param>
    public static TBuilder RequireIdempotency<TBuilder>(this TBuilder builder, Action<IdempotencyOptions>? configure = null)
        where TBuilder : IEndpointConventionBuilder =>
        Pipeline.Require(builder, new EndpointOptions<IdempotencyOptions>(typeof(IdempotencyMiddleware), configure));

    /// <summary>Exempts endpoints from the idempotency of their group.</summary>
    public static TBuilder DisableIdempotency<TBuilder>(this TBuilder builder)
        where TBuilder : IEndpointConventionBuilder =>
        builder.WithMetadata(new DisableIdempotencyAttribute());

    /// <summary>Gets the claim under which the handler runs, or null if the request has none.</summary>
    public static IIdempotencyFeature? GetIdempotency(this HttpContext context)
    {
        ArgumentNullException.ThrowIfNull(context);
        return context.Features.Get<IIdempotencyFeature>();
    }

    /// <summary>Gets the transaction of an endpoint that has an <see cref="IdempotencyOptions.Database"/>, and through it the connection.</summary>
    /// <remarks>Both belong to the middleware. A handler that commits, rolls back or disposes of them fails its request.</remarks>
    /// <exception cref="InvalidOperationException">The request has no transaction.</exception>
    public static DbTransaction GetTransaction(this HttpContext context) => AttemptOf(context).Transaction;

    /// <summary>Makes a 4xx that the handler returns commit its writes, and be stored with them. It suits a declined card, which must leave a trace.</summary>
    /// <exception cref="InvalidOperationException">The request has no transaction.</exception>
    public static void KeepWrites(this HttpContext context) => AttemptOf(context).KeepsWrites = true;

    private static TableAttempt AttemptOf(HttpContext context)
    {
        ArgumentNullException.ThrowIfNull(context);
        return context.Features.Get<TableAttempt>() ?? throw new InvalidOperationException(
            "The request has no transaction. Its endpoint needs RequireIdempotency with the option Database, and its method must be among Methods.");
    }
}
