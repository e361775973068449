namespace Penstock;

/// <summary>What the server knows of a key that a customer sends to your API.</summary>
/// <param name="Id">Names the key, and is no secret.</param>
/// <param name="Tenant">The customer.</param>
/// <param name="Caller">Who the key stands for within the tenant.</param>
/// <param name="Name">For people.</param>
/// <param name="Scopes">What the key may do.</param>
/// <param name="Prefix">The start of the secret, by which its owner knows it.</param>
/// <param name="Created">When it was created.</param>
/// <param name="Expires">When it stops working, if ever.</param>
/// <param name="LastUsed">When it was last used, to about a minute.</param>
public sealed record ApiKey(
    string Id,
    string Tenant,
    string Caller,
    string Name,
    IReadOnlyList<string> Scopes,
    string Prefix,
    DateTimeOffset Created,
    DateTimeOffset? Expires,
    DateTimeOffset? LastUsed);

/// <summary>A key to create.</summary>
/// <param name="Tenant">The customer.</param>
/// <param name="Name">For people. It need not be unique.</param>
public sealed record NewApiKey(string Tenant, string Name)
{
    /// <summary>Who the key stands for within the tenant. The default is its ID, which a rotation hands on.</summary>
    public string? Caller { get; init; }

    /// <summary>What the key may do.</summary>
    public IReadOnlyList<string>? Scopes { get; init; }

    /// <summary>When it stops working. The default is never.</summary>
    public DateTimeOffset? Expires { get; init; }
}

/// <summary>A new key and its secret, which the server does not keep. It is no record, so that printing it shows nothing.</summary>
/// <param name="key">The key.</param>
/// <param name="secret">Its secret.</param>
public sealed class IssuedApiKey(ApiKey key, string secret)
{
    /// <summary>The key.</summary>
    public ApiKey Key { get; } = key;

    /// <summary>What the customer sends.</summary>
    public string Secret { get; } = secret;
}
