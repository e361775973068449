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

    /// <param name="context">The request.</param>
    /// <param name="keep">False for a question that may come before authentication, whose answer must not stand.</param>
    public Identity Of(HttpContext context, bool keep = true)
    {
        var named = context.Features.Get<Identity>();
        if (named is null && _identify is not null)
        {
            var (tenant, caller) = _identify(context);
            named = new Identity(tenant ?? "", caller ?? "");
            context.Features.Set(keep ? named : null);
        }
        named ??= Identity.Nobody;
        return named == Identity.Nobody && context.Features.Get<ApiKey>() is { } key ? new Identity(key.Tenant, key.Caller) : named;
    }
}
