using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Finds the address that a request is counted under: that of the nearest hop that is no trusted proxy.</summary>
internal sealed class ClientAddress(IEnumerable<IPNetwork> trustedProxies)
{
    // What Go's server calls the peer of a Unix socket.
    private const string NoAddress = "@";

    private readonly IPNetwork[] _trusted = [.. trustedProxies];

    public string Of(HttpContext context)
    {
        if (context.Connection.RemoteIpAddress is not { } peer)
        {
            return NoAddress;
        }

        // From the right, because a client can write anything on the left.
        var hop = Unmapped(peer);
        foreach (var entry in Trusts(hop) ? context.Request.Headers["X-Forwarded-For"].Members().Reverse() : [])
        {
            if (Parse(entry) is not { } next || !Trusts(hop = next))
            {
                break;
            }
        }
        return Group(hop);
    }

    private bool Trusts(IPAddress address)
    {
        foreach (var network in _trusted)
        {
            if (network.Contains(address))
            {
                return true;
            }
        }
        return false;
    }

    // The framework would also take "1" or "0x7f.1" for an IPv4 address.
    private static IPAddress? Parse(string entry) =>
        IPEndPoint.TryParse(entry, out var parsed)
        && (parsed.AddressFamily == AddressFamily.InterNetworkV6 || entry.Split(':')[0] == parsed.Address.ToString())
            ? Unmapped(parsed.Address)
            : null;

    private static IPAddress Unmapped(IPAddress address) => address.IsIPv4MappedToIPv6 ? address.MapToIPv4() : address;

    // One subscriber has a whole /64 to pick from.
    private static string Group(IPAddress address)
    {
        if (address.AddressFamily == AddressFamily.InterNetwork)
        {
            return address.ToString();
        }
        var bytes = address.GetAddressBytes();
        bytes.AsSpan(8).Clear();
        return $"{new IPAddress(bytes)}/64";
    }
}
