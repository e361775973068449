using Microsoft.Extensions.Diagnostics.HealthChecks;
using Penstock;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Registers the health check of a <see cref="PenstockClient"/>.</summary>
public static class PenstockHealthCheckExtensions
{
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
}
