using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Sets up authentication by the keys that customers send as a bearer token or in <c>X-Api-Key</c>.</summary>
public static class PenstockApiKeyExtensions
{
    /// <summary>The name of the authentication scheme. Its user has the claims <c>tenant</c>, <c>caller</c> and <c>scope</c>.</summary>
    public const string Scheme = "PenstockApiKey";

    /// <summary>Adds the scheme. A verified key gives the tenant and caller, unless <see cref="PenstockOptions.Identify"/> names one.</summary>
    public static PenstockBuilder AddApiKeys(this PenstockBuilder builder)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.AddAuthorization().AddAuthenticationCore(options => options.AddScheme<ApiKeyHandler>(Scheme, displayName: null));
        return builder;
    }

    /// <summary>Requires a key that has all these scopes. It fails closed: while the server cannot be asked, the answer is 503.</summary>
    public static TBuilder RequireApiKey<TBuilder>(this TBuilder endpoints, params string[] scopes)
        where TBuilder : IEndpointConventionBuilder =>
        endpoints.WithMetadata(new ApiKeyHandler.SoleScheme()).RequireAuthorization(policy => policy
            .AddAuthenticationSchemes(Scheme)
            .RequireAssertion(request => request.User.Identities.Any(identity =>
                identity.AuthenticationType == Scheme && scopes.All(scope => identity.HasClaim(ApiKeyHandler.ScopeClaim, scope)))));

    /// <summary>Gets the request's verified key, or null if it has none.</summary>
    public static ApiKey? GetApiKey(this HttpContext context)
    {
        ArgumentNullException.ThrowIfNull(context);
        return context.Features.Get<ApiKey>();
    }
}
