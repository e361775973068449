using System.Security.Claims;

namespace Penstock;

public sealed partial class PenstockClient
{
    /// <summary>Revokes one token. A revocation is never shortened.</summary>
    /// <param name="id">The token's <c>jti</c>.</param>
    /// <param name="expires">Its <c>exp</c>, until which the revocation is kept. Null keeps it for good.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public Task RevokeTokenAsync(string id, DateTimeOffset? expires, CancellationToken cancellationToken = default) =>
        CallAsync(new Command("REVOKE.TOKEN") { Repeatable = true }.Add(id).Option("EXPIRES"u8, expires), cancellationToken);

    /// <summary>Revokes the token with which a user signed in, as for logging out.</summary>
    /// <param name="user">The request's user.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    /// <exception cref="ArgumentException">The user has no verified token with a <c>jti</c>.</exception>
    public Task RevokeTokenAsync(ClaimsPrincipal user, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(user);
        var tokens = TokensOf(user).Where(token => !string.IsNullOrEmpty(token.Id)).ToList();
        return tokens.Count > 0
            ? Task.WhenAll(tokens.Select(token => RevokeTokenAsync(token.Id!, token.Expires, cancellationToken)))
            : throw new ArgumentException("The user has no verified token with a jti claim.", nameof(user));
    }

    /// <summary>Revokes all of a subject's tokens that were issued before a cutoff. The cutoff never moves back.</summary>
    /// <param name="subject">The tokens' <c>sub</c>.</param>
    /// <param name="before">The cutoff. The default is now, by the server's clock.</param>
    /// <param name="keep">How long it is kept, which must outlast every token. The default is for good.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public Task RevokeSubjectAsync(string subject, DateTimeOffset? before = null, TimeSpan keep = default, CancellationToken cancellationToken = default) =>
        CallAsync(new Command("REVOKE.SUBJECT") { Repeatable = true }.Add(subject).Option("BEFORE"u8, before).Option("KEEP"u8, keep), cancellationToken);

    /// <summary>Asks whether a token must be refused, as revoked or as expired by the server's clock. If this throws, refuse it too.</summary>
    public async Task<bool> IsRevokedAsync(TokenClaims token, CancellationToken cancellationToken = default)
    {
        // Rounded down, which can only refuse a token sooner.
        var issued = Math.Max(token.IssuedAt?.ToUnixTimeMilliseconds() ?? 0, 0);
        var command = new Command("REVOKE.CHECK") { Repeatable = true }
            .Option("ID"u8, token.Id).Option("SUBJECT"u8, token.Subject).Option("ISSUED"u8, issued).Option("EXPIRES"u8, token.Expires);
        return (await CallAsync(command, cancellationToken).ConfigureAwait(false)).AsInt64() != 0;
    }

    internal static IEnumerable<TokenClaims> TokensOf(ClaimsPrincipal user) =>
        user.Identities.Where(identity => identity.IsAuthenticated).Select(TokenClaims.From);
}
