using Microsoft.Extensions.Diagnostics.HealthChecks;

namespace Penstock;

/// <summary>A pool of this process that can refuse requests, and how it is doing in the words of the server's <c>INFO</c>.</summary>
internal sealed record LocalPool(string Name, Func<string> State);

/// <summary>
/// Fails when the server does not answer. Lack of room only degrades it: every instance would lack it at once, and they
/// still serve everybody else.
/// </summary>
internal sealed class PenstockHealthCheck(PenstockClient client, IEnumerable<LocalPool> localPools) : IHealthCheck
{
    private const string PoolPrefix = "pool_";

    public async Task<HealthCheckResult> CheckHealthAsync(HealthCheckContext context, CancellationToken cancellationToken = default)
    {
        RespValue info;
        try
        {
            await client.PingAsync(cancellationToken).ConfigureAwait(false);
            info = await client.ExecuteRepeatableAsync("INFO", ["persistence", "pools"], cancellationToken).ConfigureAwait(false);
        }
        catch (PenstockException e)
        {
            return new HealthCheckResult(context.Registration.FailureStatus, e.Message, e);
        }

        var troubles = ServerStates(info.AsString())
            .Concat(localPools.Select(pool => (Name: $"local {pool.Name}", State: pool.State())))
            .Where(pool => pool.State != "ok")
            .ToDictionary(pool => pool.Name, object (pool) => pool.State);
        return troubles.Count == 0
            ? HealthCheckResult.Healthy()
            : HealthCheckResult.Degraded(string.Join(", ", troubles.Select(trouble => $"{trouble.Key}: {trouble.Value}")), data: troubles);
    }

    private static IEnumerable<(string Name, string State)> ServerStates(string info)
    {
        foreach (var line in info.Split("\r\n"))
        {
            if (line == "aof_last_write_status:err")
            {
                yield return ("durable writes", "failing");
            }
            else if (line.Split(':', '=', ',') is [var name, "state", var state, ..] && name.StartsWith(PoolPrefix, StringComparison.Ordinal))
            {
                yield return (name[PoolPrefix.Length..], state);
            }
        }
    }
}
