using System.Security.Claims;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features.Authentication;

namespace Penstock;

/// <summary>What in a request says who sent it: certain headers and the client certificate, or else the cookies.</summary>
internal sealed class Credentials(IEnumerable<string> extraHeaders)
{
    private readonly string[] _headers =
        [.. extraHeaders.Select(name => name.ToLowerInvariant()).Union(["authorization", "x-api-key"]).Order(StringComparer.Ordinal)];

    public bool ArePresent(HttpContext context) => AreSent(context) || SignedIn(context) is not null;

    /// <summary>Identifies the credentials without revealing them. Having none has a digest too.</summary>
    public string Digest(HttpContext context) => SignedIn(context) is { } user && !AreSent(context)
        ? Digest(user)
        : Digest(context.Request.Headers, context.Connection.ClientCertificate?.RawDataMemory ?? default);

    public string Digest(IHeaderDictionary headers, ReadOnlyMemory<byte> certificate)
    {
        using var digest = new Digest().Add("penstock-credentials-1"u8);
        var found = false;
        foreach (var name in _headers)
        {
            if (headers.Joined(name) is { Length: > 0 } value)
            {
                digest.Add(name).Add(value);
                found = true;
            }
        }
        if (!certificate.IsEmpty)
        {
            digest.Add(":certificate"u8).Add(certificate.Span);
        }
        else if (!found && headers.Joined("cookie", "; ") is { Length: > 0 } cookies)
        {
            digest.Add("cookie"u8).Add(cookies);
        }
        return digest.ToHex();
    }

    // Some schemes leave no credential in the request, as when a connection was authenticated once.
    private static ClaimsIdentity? SignedIn(HttpContext context) =>
        context.Features.Get<IHttpAuthenticationFeature>()?.User?.Identities.FirstOrDefault(identity => identity.IsAuthenticated);

    private static string Digest(ClaimsIdentity user)
    {
        using var digest = new Digest().Add("penstock-credentials-1"u8).Add(":user"u8);
        var id = user.FindFirst(ClaimTypes.NameIdentifier) ?? user.FindFirst("sub") ?? user.FindFirst(user.NameClaimType);
        foreach (var claim in id is null ? user.Claims : [id])
        {
            digest.Add(claim.Issuer).Add(claim.Type).Add(claim.Value);
        }
        return digest.ToHex();
    }

    private bool AreSent(HttpContext context)
    {
        var headers = context.Request.Headers;
        foreach (var name in _headers)
        {
            if (headers.Joined(name).Length > 0)
            {
                return true;
            }
        }
        return context.Connection.ClientCertificate is not null || headers.Joined("cookie", "; ").Length > 0;
    }
}
