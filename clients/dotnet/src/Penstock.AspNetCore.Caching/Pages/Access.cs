using Microsoft.AspNetCore.Authorization;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.Authorization;
using Microsoft.AspNetCore.Mvc.Filters;

namespace Penstock;

/// <summary>What decides who may call an endpoint.</summary>
internal enum Access
{
    /// <summary>Nothing: it allows anonymous requests.</summary>
    Open,

    /// <summary>The application's fallback policy, if it has one.</summary>
    Fallback,

    /// <summary>The authorization middleware, which has run before the cache.</summary>
    Policy,

    /// <summary>An authorization filter of MVC, which a hit would skip.</summary>
    Filter,
}

internal static class AccessRules
{
    public static Access GetAccess(this EndpointMetadataCollection metadata)
    {
        var open = metadata.GetMetadata<IAllowAnonymous>() is not null;
        return metadata.Any(item => item is AuthorizeFilter ? !open : Authorizes(item)) ? Access.Filter
            : open ? Access.Open
            : metadata.Any(item => item is IAuthorizeData or AuthorizationPolicy or IAuthorizationRequirementData) ? Access.Policy
            : Access.Fallback;
    }

    // The framework's other filters of this kind check the scheme or the size of a request, not who sent it.
    private static bool Authorizes(object metadata) =>
        ((metadata as TypeFilterAttribute)?.ImplementationType ?? (metadata as ServiceFilterAttribute)?.ServiceType ?? metadata.GetType()) is var type
        && (type.IsAssignableTo(typeof(IAuthorizationFilter)) || type.IsAssignableTo(typeof(IAsyncAuthorizationFilter)))
        && type.Assembly != typeof(RequireHttpsAttribute).Assembly;
}
