using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Whose request this is. What is unknown is empty.</summary>
internal sealed record Identity(string Tenant, string Caller)
{
    public static readonly Identity Nobody = new("", "");
}

/// <summary>Tells the middleware who sent a request.</summary>
internal sealed class Requester(IOptions<PenstockOptions> options)
{
    private readonly Func<HttpContext, (string? Tenant, string? Caller)>? _identify = options.Value.Identify;

    public Credentials Credentials { get; } = new(options.Value.CredentialHeaders);

    public Identity Of(HttpContext context)
    {
        var named = Named(context);
        return named == Identity.Nobody && context.Features.Get<ApiKey>() is { } key ? new Identity(key.Tenant, key.Caller) : named;
    }

    private Identity Named(HttpContext context)
    {
        if (_identify is null)
        {
            return Identity.Nobody;
        }
        if (context.Features.Get<Identity>() is not { } identity)
        {
            var (tenant, caller) = _identify(context);
            context.Features.Set(identity = new Identity(tenant ?? "", caller ?? ""));
        }
        return identity;
    }
}
