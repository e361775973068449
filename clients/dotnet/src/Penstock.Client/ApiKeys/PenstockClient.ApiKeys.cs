using System.Runtime.CompilerServices;
using System.Security.Cryptography;
using System.Text;

namespace Penstock;

public sealed partial class PenstockClient
{
    private const int ApiKeyPageSize = 256;

    private readonly KeyCache _apiKeys;

    /// <summary>Finds the key that has a secret. Only the secret's digest is sent, and a key that is in use costs no round trip.</summary>
    /// <returns>The key as it was less than a second ago, or null if the secret is wrong, revoked or expired.</returns>
    public ValueTask<ApiKey?> VerifyApiKeyAsync(string secret, CancellationToken cancellationToken = default) =>
        _apiKeys.VerifyAsync(Convert.ToHexString(SHA256.HashData(Encoding.UTF8.GetBytes(secret))), cancellationToken);

    /// <summary>Creates a key with a random secret.</summary>
    public async Task<IssuedApiKey> CreateApiKeyAsync(NewApiKey key, CancellationToken cancellationToken = default) =>
        ReadIssued(await CallAsync(Creating(key), cancellationToken).ConfigureAwait(false));

    /// <summary>Creates a key for a secret that exists elsewhere. It fails as invalid if the namespace has that secret already.</summary>
    /// <param name="key">The key.</param>
    /// <param name="sha256">The digest of the secret, in hex.</param>
    /// <param name="prefix">The start of the secret, for lists.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public async Task<ApiKey> ImportApiKeyAsync(NewApiKey key, string sha256, string? prefix = null, CancellationToken cancellationToken = default)
    {
        ArgumentException.ThrowIfNullOrEmpty(sha256);
        return ReadApiKey(await CallAsync(Creating(key).Option("SHA256"u8, sha256).Option("PREFIX"u8, prefix), cancellationToken).ConfigureAwait(false));
    }

    /// <summary>Lists a tenant's keys, oldest first.</summary>
    public async IAsyncEnumerable<ApiKey> ListApiKeysAsync(string tenant, [EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        var after = "";
        do
        {
            var command = new Command("APIKEY.LIST") { Repeatable = true }.Add(tenant).Add(ApiKeyPageSize).Option("AFTER"u8, after);
            var page = await CallAsync(command, cancellationToken).ConfigureAwait(false);
            foreach (var row in page[1].AsArray())
            {
                yield return ReadApiKey(row);
            }
            after = page[0].AsString();
        }
        while (after.Length > 0);
    }

    /// <summary>Creates a key like the one with this ID, which then works for no longer than <paramref name="keep"/>.</summary>
    /// <returns>The new key, or null if the tenant has none with this ID.</returns>
    public async Task<IssuedApiKey?> RotateApiKeyAsync(string tenant, string id, TimeSpan keep, CancellationToken cancellationToken = default)
    {
        var reply = await CallAsync(new Command("APIKEY.ROTATE").Add(tenant).Add(id).Add(keep), cancellationToken).ConfigureAwait(false);
        _apiKeys.Forget();
        return reply.IsNull ? null : ReadIssued(reply);
    }

    /// <summary>Deletes a key. Every process refuses it within a second.</summary>
    /// <returns>Whether the tenant had a key with this ID.</returns>
    public async Task<bool> RevokeApiKeyAsync(string tenant, string id, CancellationToken cancellationToken = default)
    {
        var reply = await CallAsync(new Command("APIKEY.REVOKE").Add(tenant).Add(id), cancellationToken).ConfigureAwait(false);
        _apiKeys.Forget();
        return reply.AsInt64() != 0;
    }

    private static Command Creating(NewApiKey key)
    {
        ArgumentNullException.ThrowIfNull(key);
        return new Command("APIKEY.CREATE").Add(key.Tenant).Add(key.Name)
            .Option("CALLER"u8, key.Caller).Each("SCOPE"u8, key.Scopes).Option("EXPIRES"u8, key.Expires);
    }

    private static IssuedApiKey ReadIssued(RespValue row) => new(ReadApiKey(row), row[6].AsString());

    private static ApiKey ReadApiKey(RespValue row)
    {
        DateTimeOffset? Date(int index) => row[index].AsInt64() is > 0 and var millis ? DateTimeOffset.FromUnixTimeMilliseconds(millis) : null;
        return new ApiKey(
            Id: row[0].AsString(),
            Tenant: row[1].AsString(),
            Caller: row[2].AsString(),
            Name: row[3].AsString(),
            Scopes: row[4].AsString().Split(' ', StringSplitOptions.RemoveEmptyEntries),
            Prefix: row[5].AsString(),
            Created: Date(7).GetValueOrDefault(),
            Expires: Date(8),
            LastUsed: Date(9));
    }

    private async Task<ApiKey?> AskAboutApiKeyAsync(string digest, CancellationToken cancellationToken) =>
        await CallAsync(new Command("APIKEY.VERIFY") { Repeatable = true }.Add(digest), cancellationToken).ConfigureAwait(false) is { IsNull: false } row
            ? ReadApiKey(row)
            : null;

    private async Task<long> ReadApiKeyVersionAsync() =>
        (await CallAsync(new Command("APIKEY.VERSION") { Repeatable = true }, CancellationToken.None).ConfigureAwait(false)).AsInt64();
}
