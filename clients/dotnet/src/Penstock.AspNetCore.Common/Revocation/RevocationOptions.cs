using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>How requests are checked for revoked tokens.</summary>
public sealed class RevocationOptions
{
    /// <summary>
    /// Gives the claims of the request's verified token, or null if it has none. By default every authenticated identity
    /// of <see cref="HttpContext.User"/> is checked, whatever its scheme.
    /// </summary>
    public Func<HttpContext, TokenClaims?>? TokenSelector { get; set; }

    /// <summary>How long the server may take to answer before the request gets a 503. The default is 3 seconds.</summary>
    public TimeSpan Timeout { get; set; } = TimeSpan.FromSeconds(3);

    internal ValidateOptionsResult Validate() => new Checks().Timeout(Timeout).Result;
}
