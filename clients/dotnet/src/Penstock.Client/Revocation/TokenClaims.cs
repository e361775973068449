using System.Globalization;
using System.Security.Claims;

namespace Penstock;

/// <summary>The claims of a verified token that decide whether it is revoked. Any of them may be missing.</summary>
/// <param name="Id">Its <c>jti</c>.</param>
/// <param name="Subject">Its <c>sub</c>.</param>
/// <param name="IssuedAt">Its <c>iat</c>.</param>
/// <param name="Expires">Its <c>exp</c>.</param>
public readonly record struct TokenClaims(string? Id, string? Subject, DateTimeOffset? IssuedAt, DateTimeOffset? Expires)
{
    /// <summary>Reads the claims of an identity, whether or not its handler has mapped <c>sub</c> to a name identifier.</summary>
    public static TokenClaims From(ClaimsIdentity identity)
    {
        ArgumentNullException.ThrowIfNull(identity);
        return new TokenClaims(
            identity.FindFirst("jti")?.Value,
            (identity.FindFirst("sub") ?? identity.FindFirst(ClaimTypes.NameIdentifier))?.Value,
            TimeOf(identity.FindFirst("iat")),
            TimeOf(identity.FindFirst("exp")));
    }

    // A JWT counts seconds, and may have a fraction.
    private static DateTimeOffset? TimeOf(Claim? claim) =>
        double.TryParse(claim?.Value, NumberStyles.Float, CultureInfo.InvariantCulture, out var seconds) && !double.IsNaN(seconds)
            ? DateTimeOffset.FromUnixTimeMilliseconds((long)Math.Clamp(seconds * 1000, 0, DateTimeOffset.MaxValue.ToUnixTimeMilliseconds()))
            : null;
}
