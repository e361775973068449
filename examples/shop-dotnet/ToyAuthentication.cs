using System.Security.Claims;
using System.Text.Encodings.Web;
using Microsoft.AspNetCore.Authentication;
using Microsoft.Extensions.Options;

namespace Shop;

/// <summary>
/// Believes any bearer token of the form tenant.user. A real service verifies the token, since the identity decides who
/// shares allowances and replays.
/// </summary>
internal sealed class ToyAuthentication(IOptionsMonitor<AuthenticationSchemeOptions> options, ILoggerFactory logger, UrlEncoder encoder)
    : AuthenticationHandler<AuthenticationSchemeOptions>(options, logger, encoder)
{
    protected override Task<AuthenticateResult> HandleAuthenticateAsync()
    {
        if (Request.Headers.Authorization.ToString().Split(' ', 2) is not ["Bearer", var token]
            || token.Split('.', 2) is not [{ Length: > 0 } tenant, { Length: > 0 } user])
        {
            return Task.FromResult(AuthenticateResult.NoResult());
        }
        var identity = new ClaimsIdentity([new Claim(Tenants.Claim, tenant), new Claim(ClaimTypes.NameIdentifier, user)], Scheme.Name);
        return Task.FromResult(AuthenticateResult.Success(new AuthenticationTicket(new ClaimsPrincipal(identity), Scheme.Name)));
    }

    protected override Task HandleChallengeAsync(AuthenticationProperties properties)
    {
        Response.StatusCode = StatusCodes.Status401Unauthorized;
        Response.Headers.WWWAuthenticate = "Bearer";
        return Response.WriteAsync("send Authorization: Bearer <tenant>.<user>\n");
    }
}

internal static class Tenants
{
    public const string Claim = "tenant";

    public static string? Tenant(this ClaimsPrincipal user) => user.FindFirstValue(Claim);
}
