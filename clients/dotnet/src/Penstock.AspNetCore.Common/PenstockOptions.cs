using System.Net;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>What limits, idempotency and the cache all need to know about a request.</summary>
public sealed class PenstockOptions
{
    /// <summary>
    /// Says whose request this is. A tenant is a customer of the API, and a caller is a user or a key within it; either may
    /// be null. They decide who shares allowances and stored answers, so they must come from something verified.
    /// </summary>
    public Func<HttpContext, (string? Tenant, string? Caller)>? Identify { get; set; }

    /// <summary>The proxies whose <c>X-Forwarded-For</c> is believed when limits count by address. The default is none.</summary>
    public IList<IPNetwork> TrustedProxies { get; } = [];

    /// <summary>Headers that carry credentials, beside <c>Authorization</c> and <c>X-Api-Key</c>.</summary>
    public IList<string> CredentialHeaders { get; } = [];

    internal ValidateOptionsResult Validate() => new Checks()
        .That(CredentialHeaders.All(HeaderRules.IsToken), "CredentialHeaders must all be header names.")
        .Result;
}
