using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Options;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Sets up limits.</summary>
public static class PenstockLimitExtensions
{
    /// <summary>Adds the services of the middleware, and defines policies, beside those under <c>Penstock:Policies</c> in configuration.</summary>
    /// <remarks><c>[EnableRateLimiting]</c> may name any of them.</remarks>
    public static PenstockBuilder AddLimits(this PenstockBuilder builder, Action<PenstockLimitsOptions>? configure = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.TryAddEnumerable(ServiceDescriptor.Singleton<IConfigureOptions<PenstockLimitsOptions>, ConfiguredPolicies>());
        builder.Services.AddChecked(static options => options.Validate(), configure);
        builder.Services.TryAddSingleton<LimitMiddleware>();
        RateLimiterPolicies.AddTo(builder.Services);
        return builder;
    }

    /// <summary>Adds the middleware. It belongs after routing, CORS, authentication and authorization, and before idempotency and the cache.</summary>
    public static IApplicationBuilder UsePenstockLimits(this IApplicationBuilder app) => Pipeline.Use<LimitMiddleware>(app, nameof(AddLimits));

    /// <summary>Charges each request to a policy, for its tenant and caller or else its address. An endpoint's policies are charged all or none.</summary>
    /// <param name="builder">An endpoint or a group.</param>
    /// <param name="policy">A policy of the server, or the name under which inline limits are counted.</param>
    /// <param name="limits">The limits of an inline policy, charged all or none.</param>
    public static TBuilder RequireLimit<TBuilder>(this TBuilder builder, string policy, params Limit[] limits)
        where TBuilder : IEndpointConventionBuilder =>
        builder.RequireLimit(policy, options => options.Limits = limits is { Length: > 0 } ? limits : options.Limits);

    /// <summary>Charges each request to a policy, for its tenant and caller or else its address. An endpoint's policies are charged all or none.</summary>
    /// <param name="builder">An endpoint or a group.</param>
    /// <param name="policy">A policy of the server, or the name under which inline limits are counted.</param>
    /// <param name="configure">Changes the policy's options for these endpoints.</param>
    public static TBuilder RequireLimit<TBuilder>(this TBuilder builder, string policy, Action<LimitOptions> configure)
        where TBuilder : IEndpointConventionBuilder
    {
        ArgumentNullException.ThrowIfNull(policy);
        return Pipeline.Require(builder, new RequireLimitAttribute(policy) { Configure = configure });
    }

    /// <summary>Exempts endpoints from the default policy, and from those of their group.</summary>
    public static TBuilder DisableLimits<TBuilder>(this TBuilder builder)
        where TBuilder : IEndpointConventionBuilder =>
        builder.WithMetadata(new DisableLimitsAttribute());

    /// <summary>
    /// Gives the actual amount that the request has used. When the handler returns, the difference from the first charge is
    /// given back or charged, into debt if need be, on each of the endpoint's policies. The last report for a unit counts.
    /// </summary>
    /// <param name="context">The request.</param>
    /// <param name="amount">From 0 to 2^53. An amount outside that counts as the bound.</param>
    /// <param name="unit">The unit, or empty for the cost.</param>
    public static void ReportUsage(this HttpContext context, long amount, string unit = "")
    {
        ArgumentNullException.ThrowIfNull(context);
        if (context.Features.Get<ReportedUsage>() is not { } usage)
        {
            context.Features.Set(usage = new ReportedUsage());
        }
        usage[unit] = Math.Clamp(amount, 0, LimitOptions.MaxCount);
    }
}
