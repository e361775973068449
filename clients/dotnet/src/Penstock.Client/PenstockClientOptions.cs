using System.Globalization;
using System.Net;
using System.Net.Security;

namespace Penstock;

/// <summary>How a <see cref="PenstockClient"/> reaches its server.</summary>
public sealed partial class PenstockClientOptions
{
    /// <summary>
    /// The server's RESP address, as <c>host:port</c>. An IPv6 host goes in brackets. Several, separated by commas,
    /// must be nodes of one store: the client uses the first that answers, and moves on when it fails or loses its Valkey.
    /// </summary>
    public string Address
    {
        get;
        set => (field, HasAddress) = (value, true);
    } = "localhost:6379";

    /// <summary>The secret of an access key, where the server has any.</summary>
    public string? AccessKey { get; set; }

    /// <summary>Whether to connect over TLS, trusting the system's authorities.</summary>
    public bool UseTls { get; set; }

    /// <summary>Adjusts each TLS handshake, for a private authority or a client certificate. Setting it turns TLS on.</summary>
    public Action<SslClientAuthenticationOptions>? ConfigureTls { get; set; }

    /// <summary>How long connecting, TLS and authentication may take together. The default is 2 seconds.</summary>
    public TimeSpan ConnectTimeout { get; set; } = TimeSpan.FromSeconds(2);

    /// <summary>
    /// How long the server may take over a reply, beyond any wait that the call asked for, before the connection is
    /// dropped and its calls fail. The default is 5 seconds.
    /// </summary>
    public TimeSpan CommandTimeout { get; set; } = TimeSpan.FromSeconds(5);

    /// <summary>
    /// How long calls wait for a server that has gone away, so that a shorter restart goes unnoticed. The circuit breaker
    /// stays closed for as long. The default is 3 seconds.
    /// </summary>
    public TimeSpan ReconnectWait { get; set; } = TimeSpan.FromSeconds(3);

    /// <summary>How many attempts to connect must also fail in a row to open the circuit breaker. The default is 2.</summary>
    public int BreakerThreshold { get; set; } = 2;

    /// <summary>How long calls fail at once, with the breaker open, before one tries again. The default is 250 ms.</summary>
    public TimeSpan BreakDuration { get; set; } = TimeSpan.FromMilliseconds(250);

    /// <summary>How many calls may be parked on the server, each on its own connection. The rest queue. The default is 256.</summary>
    public int MaxParkedCalls { get; set; } = 256;

    /// <summary>Is told of outages, lost claims and failed jobs. <c>AddPenstockClient</c> sends them to the host's logger.</summary>
    public Action<PenstockLogEntry>? Log { get; set; }

    /// <summary>
    /// How many bytes the client may spend on copies of hot cache entries, which it serves without a round trip. An invalidation
    /// returns only when no process serves the old value. The default is 32 MiB, and zero keeps none.
    /// </summary>
    public long NearCacheSize { get; set; } = 32 << 20;

    internal bool HasAddress { get; private set; }

    internal DnsEndPoint[]? ParseAddresses()
    {
        var addresses = (Address ?? "").Split(',', StringSplitOptions.TrimEntries);
        var endpoints = addresses.Select(ParseAddress).OfType<DnsEndPoint>().ToArray();
        return endpoints.Length == addresses.Length ? endpoints : null;
    }

    private static DnsEndPoint? ParseAddress(string address)
    {
        var colon = address.LastIndexOf(':');
        if (colon < 1 || !ushort.TryParse(address.AsSpan(colon + 1), NumberStyles.None, CultureInfo.InvariantCulture, out var port))
        {
            return null;
        }
        var host = address[..colon];
        return port > 0 && Uri.CheckHostName(host) switch
        {
            UriHostNameType.Unknown => false,
            UriHostNameType.IPv6 => host.StartsWith('['),
            _ => true,
        } ? new DnsEndPoint(host.Trim('[', ']'), port) : null;
    }

    internal Checks Check() => new Checks()
        .That(_fault is null, _fault!)
        .That(ParseAddresses() is not null, $"Address must be host:port, not \"{Address}\".")
        .Timeout(ConnectTimeout)
        .Timeout(CommandTimeout)
        .Between(ReconnectWait, TimeSpan.Zero, TimeSpan.FromDays(1))
        .Timeout(BreakDuration)
        .That(BreakerThreshold > 0, "BreakerThreshold must be at least 1.")
        .That(NearCacheSize >= 0, "NearCacheSize must not be negative.")
        .That(MaxParkedCalls > 0, "MaxParkedCalls must be at least 1.");
}
