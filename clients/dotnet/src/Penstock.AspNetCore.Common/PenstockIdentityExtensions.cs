using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Reads back whose request this is.</summary>
public static class PenstockIdentityExtensions
{
    /// <summary>Gets the tenant and caller as the middleware sees them, from <c>Identify</c> or an API key. What is unknown is empty.</summary>
    public static (string Tenant, string Caller) GetPenstockIdentity(this HttpContext context)
    {
        ArgumentNullException.ThrowIfNull(context);
        var (tenant, caller) = context.RequestServices.GetRequiredService<Requester>().Of(context, keep: false);
        return (tenant, caller);
    }
}
