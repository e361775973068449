using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>How late a request is shed: it is admitted while, with it, a part of the capacity at most is in use.</summary>
public enum ShedPriority
{
    /// <summary>50%, for test traffic and batch jobs.</summary>
    Low = -1,

    /// <summary>70%, for reads.</summary>
    Normal,

    /// <summary>90%, for writes.</summary>
    High,

    /// <summary>100%.</summary>
    Critical,
}

/// <summary>How a process refuses requests as it fills up.</summary>
public sealed class ShedOptions
{
    /// <summary>How many requests this process can have in flight.</summary>
    public int Capacity { get; set; }

    /// <summary>Ranks a request. With null, GET, HEAD and OPTIONS are normal and all others high.</summary>
    public Func<HttpContext, ShedPriority>? Priority { get; set; }

    /// <summary>Whether to report, but let every request pass.</summary>
    public bool DryRun { get; set; }

    internal long SlotsFor(ShedPriority priority) => Math.Max(
        Capacity * (priority switch { <= ShedPriority.Low => 50L, ShedPriority.Normal => 70, ShedPriority.High => 90, _ => 100 }) / 100, 1);

    internal ValidateOptionsResult Validate() => new Checks().That(Capacity > 0, "Capacity must be at least 1.").Result;
}
