using System.Security.Claims;
using System.Text.Encodings.Web;
using Microsoft.AspNetCore.Authentication;
using Microsoft.Extensions.Options;

namespace Penstock.Tests;

/// <summary>Signs in whomever the header X-Who names, which Penstock does not take for a credential.</summary>
internal sealed class HeaderSignIn(IOptionsMonitor<AuthenticationSchemeOptions> options, ILoggerFactory logger, UrlEncoder encoder)
    : AuthenticationHandler<AuthenticationSchemeOptions>(options, logger, encoder)
{
    public static IServiceCollection AddTo(PenstockBuilder penstock) => penstock.Services
        .AddAuthenticationCore(options => options.AddScheme<HeaderSignIn>("header", null)).AddWebEncoders().AddAuthorization();

    protected override Task<AuthenticateResult> HandleAuthenticateAsync() => Task.FromResult(Request.Headers["X-Who"] is [{ } name]
        ? AuthenticateResult.Success(new AuthenticationTicket(new ClaimsPrincipal(new ClaimsIdentity([new(ClaimTypes.Name, name)], "header")), "header"))
        : AuthenticateResult.NoResult());
}
