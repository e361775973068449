using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>How a fleet keeps a share of its capacity for critical requests.</summary>
public sealed class ReserveOptions
{
    /// <summary>Identifies the fleet: all processes with this name and server share one count. The default is "fleet".</summary>
    public string Name { get; set; } = "fleet";

    /// <summary>How many requests the whole fleet can have in flight.</summary>
    public long Capacity { get; set; }

    /// <summary>The part of <see cref="Capacity"/> that is kept, above 0 and below 1. The default is a fifth.</summary>
    public double Share { get; set; } = 0.2;

    /// <summary>Picks the requests that always pass, uncounted. It is required.</summary>
    public Func<HttpContext, bool>? Critical { get; set; }

    /// <summary>How long the permits of a dead process stay taken. The default is 30 seconds.</summary>
    public TimeSpan PermitTtl { get; set; } = TimeSpan.FromSeconds(30);

    /// <inheritdoc cref="LimitOptions.DryRun"/>
    public bool DryRun { get; set; }

    /// <inheritdoc cref="LimitOptions.OnOutage"/>
    public OutageMode OnOutage { get; set; } = OutageMode.Local;

    /// <inheritdoc cref="LimitOptions.Timeout"/>
    public TimeSpan Timeout { get; set; } = new LimitOptions().Timeout;

    private long Unreserved => Capacity - Math.Max((long)Math.Round(Capacity * Share, MidpointRounding.AwayFromZero), 1);

    /// <summary>Gets the policy that counts the requests that are not critical.</summary>
    internal LimitOptions ToPolicy() => new()
    {
        Limits = [new("unreserved", LimitAlgorithm.Concurrency, Unreserved, PermitTtl) { Per = LimitScope.All }],
        OnOutage = OnOutage,
        Timeout = Timeout,
    };

    internal ValidateOptionsResult Validate()
    {
        var checks = new Checks()
            .That(Critical is not null, "Critical is required.")
            .That(Share is > 0 and < 1, "Share must be between 0 and 1.")
            .That(Capacity is > 0 and <= LimitOptions.MaxCount && Unreserved > 0, "Capacity must be at most 2^53 and leave room for requests that are not critical.")
            .Timeout(PermitTtl);
        return (checks.Failures.Count > 0 ? checks : PenstockLimitsOptions.Check(checks, Name, ToPolicy())).Result;
    }
}
