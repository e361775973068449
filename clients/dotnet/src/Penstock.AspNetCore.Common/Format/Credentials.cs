using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>What in a request says who sent it: certain headers and the client certificate, or else the cookies.</summary>
internal sealed class Credentials(IEnumerable<string> extraHeaders)
{
    private readonly string[] _headers =
        [.. extraHeaders.Select(name => name.ToLowerInvariant()).Union(["authorization", "x-api-key"]).Order(StringComparer.Ordinal)];

    public bool ArePresent(HttpContext context)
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

    /// <summary>Identifies the credentials without revealing them. Having none has a digest too.</summary>
    public string Digest(HttpContext context) => Digest(context.Request.Headers, context.Connection.ClientCertificate?.RawDataMemory ?? default);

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
}
