using System.ComponentModel;
using System.Net;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.Options;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>What limits, idempotency and the cache all need to know about a request.</summary>
/// <remarks>The two lists start with what the configuration has under <c>Penstock</c>.</remarks>
public sealed class PenstockOptions
{
    private readonly List<string> _unreadProxies = [];

    /// <summary>
    /// Says whose request this is. A tenant is a customer of the API, and a caller is a user or a key within it; either may
    /// be null. They decide who shares allowances and stored answers, so they must be verified IDs, never display names.
    /// </summary>
    public Func<HttpContext, (string? Tenant, string? Caller)>? Identify { get; set; }

    /// <summary>The proxies whose <c>X-Forwarded-For</c> is believed when limits count by address. The default is none.</summary>
    public IList<IPNetwork> TrustedProxies { get; } = [];

    /// <summary>Headers that carry credentials, beside <c>Authorization</c> and those that do so by convention.</summary>
    public IList<string> CredentialHeaders { get; } = [];

    /// <summary>For the configuration binder, which cannot read a network and would drop it. Use <see cref="TrustedProxies"/>.</summary>
    [ConfigurationKeyName(nameof(TrustedProxies))]
    [EditorBrowsable(EditorBrowsableState.Never)]
    public IConfigurationSection? TrustedProxiesSection
    {
        get => null;
        set
        {
            foreach (var item in Items(value))
            {
                if (ParseNetwork(item) is not { } network)
                {
                    _unreadProxies.Add(item);
                }
                else if (!TrustedProxies.Contains(network))
                {
                    TrustedProxies.Add(network);
                }
            }
        }
    }

    internal void Read(IConfiguration? section)
    {
        TrustedProxiesSection = section?.GetSection(nameof(TrustedProxies));
        foreach (var name in Items(section?.GetSection(nameof(CredentialHeaders))))
        {
            CredentialHeaders.Add(name);
        }
    }

    internal ValidateOptionsResult Validate() => new Checks()
        .That(CredentialHeaders.All(HeaderRules.IsToken), "CredentialHeaders must all be header names.")
        .That(_unreadProxies.Count == 0, $"TrustedProxies must be addresses, or networks such as 10.0.0.0/8, not \"{_unreadProxies.FirstOrDefault()}\".")
        .Result;

    // A list is an array, or one value with commas, as suits an environment variable.
    private static IEnumerable<string> Items(IConfigurationSection? section) =>
        (section?.AsEnumerable() ?? []).SelectMany(item => new StringValues(item.Value).Members());

    // The framework also reads "10" and "10.1" as addresses.
    private static IPNetwork? ParseNetwork(string text) =>
        !text.Contains(':') && text.Count('.') != 3 ? null
        : IPNetwork.TryParse(text, out var network) ? network
        : IPAddress.TryParse(text, out var address) ? new IPNetwork(address, 8 * address.GetAddressBytes().Length)
        : null;
}
