using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.Text.Json.Nodes;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Routing;
using Microsoft.Extensions.DependencyInjection;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Shows customers their own usage.</summary>
public static class PenstockUsageExtensions
{
    private static readonly Problem NoTenant = new("forbidden", 403, "The request is not permitted");

    /// <summary>
    /// Answers GET with the limits of the request's tenant in the policies, and what their meters have recorded this month and
    /// the last, as JSON. A request without a tenant gets 403.
    /// </summary>
    public static IEndpointConventionBuilder MapPenstockUsage(this IEndpointRouteBuilder endpoints, [StringSyntax("Route")] string pattern, params string[] policies)
    {
        ArgumentNullException.ThrowIfNull(endpoints);
        ArgumentNullException.ThrowIfNull(policies);
        ArgumentOutOfRangeException.ThrowIfZero(policies.Length);
        var (client, requester) = (endpoints.ServiceProvider.GetRequiredService<PenstockClient>(), endpoints.ServiceProvider.GetRequiredService<Requester>());
        return endpoints.MapGet(pattern, async context =>
        {
            context.Response.Headers.CacheControl = "no-store";
            if (requester.Of(context) is not { Tenant.Length: > 0 } identity)
            {
                await NoTenant.Saying("The request has no tenant whose usage could be shown.").WriteAsync(context.Response);
                return;
            }
            try
            {
                var page = await PageAsync(client, identity, policies, context.RequestAborted);
                context.Response.ContentType = "application/json";
                await context.Response.WriteAsync(page.ToJsonString());
            }
            catch (PenstockException e)
            {
                await Problem.From(e).WriteAsync(context.Response);
            }
        });
    }

    private static async Task<JsonObject> PageAsync(PenstockClient client, Penstock.Identity identity, string[] policies, CancellationToken cancellationToken)
    {
        var (page, limits, meters) = (new JsonObject { ["tenant"] = identity.Tenant }, new JsonArray(), new JsonArray());
        foreach (var policy in policies)
        {
            var usage = await client.GetUsageAsync(new(policy, identity.Tenant, identity.Caller), cancellationToken);
            if (usage.Plan.Length > 0)
            {
                page["plan"] = usage.Plan;
            }

            // Limits that others use too are left out, and so are those in a dry run.
            foreach (var limit in usage.Limits.Where(limit => !limit.DryRun && (limit.Per == LimitScope.Tenant || (limit.Per == LimitScope.Caller && identity.Caller.Length > 0))))
            {
                limits.Add(Show(policy, limit, usage.Exempt || limit.IsUnlimited));
            }
            foreach (var row in usage.Metered)
            {
                meters.Add(Show(row));
            }
        }
        (page["limits"], page["meters"]) = (limits, meters);
        return page;
    }

    [SuppressMessage("Performance", "CA1859", Justification = "As a JsonObject it would be added by reflection.")]
    private static JsonNode Show(string policy, LimitStatus limit, bool unlimited) => new JsonObject
    {
        ["policy"] = policy,
        ["name"] = limit.Name,
        ["unit"] = limit.Unit.Length > 0 ? limit.Unit : "requests",
        ["limit"] = unlimited ? null : limit.Allowance,
        ["used"] = limit.Used,
        ["remaining"] = unlimited ? null : limit.Remaining,
        ["period_ms"] = (long)limit.Period.TotalMilliseconds,
        ["reset_ms"] = (long)limit.Reset.TotalMilliseconds,
    };

    [SuppressMessage("Performance", "CA1859", Justification = "As a JsonObject it would be added by reflection.")]
    private static JsonNode Show(MeterRow row) => new JsonObject
    {
        ["day"] = row.Day.ToString("O", CultureInfo.InvariantCulture),
        ["policy"] = row.Policy,
        ["unit"] = row.Unit,
        ["amount"] = row.Amount,
    };
}
