using System.Collections.Frozen;

namespace Penstock;

/// <summary>What a request header says about its sender.</summary>
internal enum HeaderRole
{
    None,

    /// <summary>A key or a token.</summary>
    Secret,

    /// <summary>A user or a certificate that something in front has verified.</summary>
    User,

    /// <summary>A proof that is new with each request.</summary>
    Signature,
}

/// <summary>Tells from their names, by common convention, which headers and cookies say who sent a request.</summary>
internal static class CredentialNames
{
    private static readonly FrozenSet<string> Usual = FrozenSet.Create(
        StringComparer.OrdinalIgnoreCase, ["Accept", "Accept-Encoding", "Accept-Language", "Content-Length", "Content-Type", "Cookie", "Host", "User-Agent"]);

    // These mark the keys and tokens that say nothing about the sender.
    private static readonly string[] NotCredentials =
    [
        "idempoten", "csrf", "xsrf", "antiforgery", "requestverification", "captcha", "turnstile",
        "cache-key", "surrogate-key", "partition", "routing-key", "continuation", "page-token", "trace",
    ];

    private static readonly string[] AnonymousCookies =
    [
        "_ga", "_gid", "_gat", "_fbp", "_fbc", "_clck", "_clsk", "_ttp", "_scid", "_dd_s", "_mkto_trk", "_pin_unauth", "_rdt_uuid",
        "__gads", "__gpi", "__hstc", "__hssc", "__hssrc", "hubspotutk", "ai_user", "ai_session", "s_cc", "s_sq", "s_vi", "s_fid",
        "__stripe_mid", "__stripe_sid", "__cf_bm", "__cflb", "_cfuvid", "cf_clearance", "_abck", "ak_bmsc", "bm_sv", "bm_sz", "datadome",
        "cookieconsent", "cookie_consent", "euconsent-v2", "gclb",
        "csrftoken", "csrf_token", "_csrf", "xsrf-token",
        "theme", "lang", "language", "locale", "next_locale", "timezone", "tz", ".aspnetcore.culture",
    ];

    private static readonly string[] AnonymousCookiePrefixes =
    [
        "_ga_", "_gat_", "_gac_", "_gcl_", "_dc_gtm_", "__utm", "_hj", "_pk_", "_uet", "_ym_", "_sp_id.", "_sp_ses.", "_vwo_",
        "ajs_", "amplitude_", "amcv_", "amcvs_", "ph_phc_", "optimizely", "optanon",
        "awsalb", "arraffinity", ".aspnetcore.antiforgery.",
    ];

    /// <summary>Reads a name word by word. The last word with a meaning decides, so X-Auth-Signature is a signature and X-Hmac-Key a secret.</summary>
    public static HeaderRole RoleOf(string header)
    {
        if (Usual.Contains(header))
        {
            return HeaderRole.None;
        }
        var name = header.ToLowerInvariant().Replace('_', '-');
        var (role, previous) = (HeaderRole.None, "");
        foreach (var word in name.Split('-'))
        {
            (role, previous) = (RoleOfWord(previous, word) ?? role, word);
        }
        return role == HeaderRole.None
            || name.StartsWith("sec-", StringComparison.Ordinal)
            || NotCredentials.Any(part => name.Contains(part, StringComparison.Ordinal))
            ? HeaderRole.None
            : role;
    }

    /// <summary>Whether a cookie is known to be for analytics, consent, routing, forgery protection or a preference. Any other may be a session.</summary>
    public static bool NamesNobody(string cookie) =>
        AnonymousCookies.Contains(cookie, StringComparer.OrdinalIgnoreCase)
        || AnonymousCookiePrefixes.Any(prefix => cookie.StartsWith(prefix, StringComparison.OrdinalIgnoreCase));

    private static HeaderRole? RoleOfWord(string previous, string word) => word switch
    {
        "auth" or "authorization" or "authorisation" or "authentication" or "oauth" or "bearer" or "jwt" or "assertion" or "oidc" or "saml"
            or "credential" or "credentials" or "password" or "passwd" or "passphrase" or "session" or "sessionid" or "sid" or "ticket" => HeaderRole.Secret,
        "user" or "userid" or "username" or "userinfo" or "uid" or "email" or "principal" or "identity" or "subject" or "consumer"
            or "cert" or "certificate" or "clientcert" or "clientid" or "dn" => HeaderRole.User,
        "signature" or "sig" or "sign" or "hmac" or "dpop" or "otp" or "totp" => HeaderRole.Signature,
        "agent" or "nonce" or "timestamp" or "time" or "date" => HeaderRole.None,
        "id" when previous is "client" or "key" => HeaderRole.User,
        [.., 'k', 'e', 'y'] or [.., 't', 'o', 'k', 'e', 'n'] or [.., 's', 'e', 'c', 'r', 'e', 't'] => HeaderRole.Secret,
        _ => null,
    };
}
