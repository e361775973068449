using System.Security.Claims;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>What in a request says who sent it: certain headers, the client certificate, cookies and the signed-in user.</summary>
/// <param name="extraHeaders">Headers that count beside those that their names give away.</param>
internal sealed partial class Credentials(IEnumerable<string> extraHeaders)
{
    private readonly string[] _listed =
        [.. extraHeaders.Select(name => name.ToLowerInvariant()).Union(["authorization", "x-api-key"]).Order(StringComparer.Ordinal)];

    public bool Includes(string header) => RoleOf(header) != HeaderRole.None;

    public bool ArePresent(HttpContext context) => context.Connection.ClientCertificate is not null || ArePresent(context.Request.Headers);

    /// <summary>Every cookie counts here.</summary>
    public bool ArePresent(IHeaderDictionary headers) =>
        headers.Joined("cookie").Length > 0 || headers.Any(header => Includes(header.Key) && headers.Joined(header.Key).Length > 0);

    /// <summary>Gets the digest for a new record, and then those under which others may have stored this sender's.</summary>
    public IEnumerable<string> Digests(HttpContext context)
    {
        var (headers, certificate) = (context.Request.Headers, context.Connection.ClientCertificate?.RawDataMemory ?? default);
        ClaimsIdentity[] user = [.. context.SignedIn()];
        if (user.Length > 0)
        {
            yield return Digest(headers, certificate, user);
        }
        yield return Digest(headers, certificate, []); // as Go, which sees no user, has it
        var v1 = DigestV1(headers, certificate);
        yield return user.Length > 0 && v1 == DigestV1(new HeaderDictionary(), default) ? DigestV1(user[0]) : v1;
    }

    /// <summary>
    /// Identifies a sender without revealing its credentials. It leaves out what changes between one sender's requests:
    /// signatures, cookies that name nobody, and all cookies where there is a user. Having none has a digest too.
    /// </summary>
    public string Digest(IHeaderDictionary headers, ReadOnlyMemory<byte> certificate, ClaimsIdentity[] user)
    {
        using var digest = new Digest().Add("penstock-credentials-2"u8);
        foreach (var name in headers.Keys.Select(name => name.ToLowerInvariant()).Order(StringComparer.Ordinal))
        {
            AddUnlessEmpty(digest, name, RoleOf(name) switch
            {
                HeaderRole.None => "",
                HeaderRole.Signature => KeyId().Match(headers.Joined(name)).Value,
                _ => headers.Joined(name),
            });
        }
        if (!certificate.IsEmpty)
        {
            digest.Add(":certificate"u8).Add(certificate.Span);
        }
        foreach (var cookie in user.Length > 0 ? [] : IdentifyingCookies(headers))
        {
            AddUnlessEmpty(digest, ":cookie", cookie);
        }

        // A name alone is no ID, since two users may have one.
        foreach (var identity in user)
        {
            AddClaims(digest, identity, IdOf(identity));
        }
        return digest.ToHex();
    }

    /// <summary>The digest in records that the first release stored. It does not tell apart the users of one API key.</summary>
    public string DigestV1(IHeaderDictionary headers, ReadOnlyMemory<byte> certificate)
    {
        using var digest = new Digest().Add("penstock-credentials-1"u8);
        Array.ForEach(_listed, name => AddUnlessEmpty(digest, name, headers.Joined(name)));
        if (!certificate.IsEmpty)
        {
            digest.Add(":certificate"u8).Add(certificate.Span);
        }
        else if (_listed.All(name => headers.Joined(name).Length == 0))
        {
            AddUnlessEmpty(digest, "cookie", headers.Joined("cookie", "; "));
        }
        return digest.ToHex();
    }

    private static string DigestV1(ClaimsIdentity user)
    {
        using var digest = new Digest().Add("penstock-credentials-1"u8);
        AddClaims(digest, user, IdOf(user) ?? user.FindFirst(user.NameClaimType));
        return digest.ToHex();
    }

    private static Claim? IdOf(ClaimsIdentity user) => user.FindFirst(ClaimTypes.NameIdentifier) ?? user.FindFirst("sub");

    private static void AddClaims(Digest digest, ClaimsIdentity user, Claim? id)
    {
        digest.Add(":user"u8);
        foreach (var claim in id is null ? user.Claims : [id])
        {
            digest.Add(claim.Issuer).Add(claim.Type).Add(claim.Value);
        }
    }

    private static void AddUnlessEmpty(Digest digest, string name, string value)
    {
        if (value.Length > 0)
        {
            digest.Add(name).Add(value);
        }
    }

    // Split by hand, because the framework drops cookies with characters that other servers accept.
    private static IEnumerable<string> IdentifyingCookies(IHeaderDictionary headers) => headers.Joined("cookie", ";").Split(';')
        .Select(pair => pair.Trim(' ', '\t'))
        .Where(pair => !CredentialNames.NamesNobody(pair.Split('=', 2)[0]))
        .Order(StringComparer.Ordinal);

    // The part of an HTTP message signature that names the signer.
    [GeneratedRegex("key[iI]d=\"[^\"]*\"")]
    private static partial Regex KeyId();

    private HeaderRole RoleOf(string name) => _listed.Contains(name, StringComparer.OrdinalIgnoreCase) ? HeaderRole.Secret : CredentialNames.RoleOf(name);
}
