using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Charges each request to a policy, for its tenant and caller or else its address.</summary>
/// <param name="policy">A policy of the server, or one defined with <see cref="PenstockLimitsOptions.AddPolicy(string, Limit[])"/>.</param>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method, AllowMultiple = true)]
public sealed class RequireLimitAttribute(string policy) : Attribute, ILimitMetadata
{
    /// <summary>The name of the policy.</summary>
    public string Policy { get; } = policy;

    /// <summary>What each request costs. Zero keeps the policy's own setting.</summary>
    public long Cost { get; set; }

    internal Action<LimitOptions>? Configure { get; init; }

    Type INeedsMiddleware.Middleware => typeof(LimitMiddleware);

    void IEndpointOptions<LimitOptions>.Apply(LimitOptions options)
    {
        if (Cost != 0)
        {
            options.Cost = _ => Cost;
        }
        Configure?.Invoke(options);
    }
}

/// <summary>Exempts an endpoint from the default policy, and from those of its controller or group.</summary>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method)]
public sealed class DisableLimitsAttribute : Attribute;
