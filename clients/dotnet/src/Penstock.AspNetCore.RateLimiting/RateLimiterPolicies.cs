using System.Threading.RateLimiting;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.RateLimiting;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Makes <c>[EnableRateLimiting]</c> stand for <c>[RequireLimit]</c> where it names a policy that only Penstock has.</summary>
internal sealed class RateLimiterPolicies(IOptions<PenstockLimitsOptions> limits, IServiceProvider services)
    : IPostConfigureOptions<RateLimiterOptions>, IMetadataAlias
{
    // Set when the framework's options are made.
    private volatile string[] _theirs = [];

    public static void AddTo(IServiceCollection services)
    {
        static RateLimiterPolicies Shared(IServiceProvider provider) => provider.GetRequiredService<RateLimiterPolicies>();
        services.TryAddSingleton<RateLimiterPolicies>();
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IPostConfigureOptions<RateLimiterOptions>, RateLimiterPolicies>(Shared));
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IMetadataAlias, RateLimiterPolicies>(Shared));
    }

    public void PostConfigure(string? name, RateLimiterOptions options) => _theirs = [.. limits.Value.Names.Where(policy => !TryStandIn(options, policy))];

    public INeedsMiddleware? Of(EndpointMetadataCollection metadata)
    {
        if (metadata.GetMetadata<EnableRateLimitingAttribute>()?.PolicyName is not { } policy
            || metadata.GetMetadata<DisableRateLimitingAttribute>() is not null
            || !limits.Value.Defines(policy))
        {
            return null;
        }
        _ = services.GetRequiredService<IOptions<RateLimiterOptions>>().Value;
        return _theirs.Contains(policy) ? null : new RequireLimitAttribute(policy);
    }

    // The framework's middleware fails on a name that it lacks, and its options show a name only by refusing it twice.
    private static bool TryStandIn(RateLimiterOptions options, string policy)
    {
        try
        {
            options.AddPolicy(policy, _ => RateLimitPartition.GetNoLimiter(policy));
            return true;
        }
        catch (ArgumentException)
        {
            return false;
        }
    }
}
