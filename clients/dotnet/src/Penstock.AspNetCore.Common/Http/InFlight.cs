using System.Net.Sockets;
using System.Runtime.InteropServices;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Bounds what the process holds for requests that are under way. The pools are those of the Go middleware.</summary>
internal static class InFlight
{
    /// <summary>The size up to which nothing is counted or refused.</summary>
    public const int Small = 32 << 10;

    /// <summary>Requests and answers that are held whole. What does not fit goes to <see cref="Spill"/>.</summary>
    public static readonly Pool Bodies = new("bodies", 64 << 20);

    /// <summary>The temporary files.</summary>
    public static readonly Pool Spill = new("spill", 2L << 30);

    /// <summary>Answers that are being stored. The others wait their turn.</summary>
    public static readonly Pool Work = new("work", 32 << 20);

    /// <summary>Stored answers on their way to a client, and cached pages on their way to the store.</summary>
    public static readonly Pool Pages = new("pages", 192 << 20);

    public static readonly IReadOnlyList<Pool> Pools = [Bodies, Spill, Work, Pages];

    public static readonly Problem NoRoom = Problem.Overloaded
        .Saying("Too many large requests or answers are in flight. Retry with the same key.").Soon();

    // Guarded by itself.
    private static readonly Dictionary<byte[], (Pool.Hold Room, int Readers)> BeingSent = [];

    /// <summary>Names the client whose share a request uses: its tenant, its caller, or its IPv4 address or IPv6 /64.</summary>
    public static string ClientOf(HttpContext context) => (context.Features.Get<Identity>(), context.Connection.RemoteIpAddress) switch
    {
        ({ Tenant: { Length: > 0 } tenant }, _) => tenant,
        ({ Caller: { Length: > 0 } caller }, _) => caller,
        (_, { AddressFamily: AddressFamily.InterNetworkV6, IsIPv4MappedToIPv6: false } v6) => Convert.ToHexString(v6.GetAddressBytes(), 0, 8),
        (_, var address) => address?.ToString() ?? "",
    };

    /// <summary>Refuses a client that is to blame for an overdraft. Ask before work whose answer will have to be kept.</summary>
    public static bool Admits(HttpContext context) => !Bodies.RefusesOverdrawn(context) && !Spill.RefusesOverdrawn(context);

    /// <summary>Holds room for stored bytes until the response has ended. All who send the same array share that room.</summary>
    public static bool TrySend(HttpContext context, ReadOnlyMemory<byte> stored)
    {
        if (stored.Length <= Small || !MemoryMarshal.TryGetArray(stored, out var segment) || segment.Array is not { } bytes)
        {
            return true;
        }
        lock (BeingSent)
        {
            var (room, readers) = BeingSent.TryGetValue(bytes, out var sent) ? sent : (new Pool.Hold(Pages, ClientOf(context)), 0);
            if (!room.Try(bytes.Length))
            {
                Pages.Refuse(context);
                return false;
            }
            BeingSent[bytes] = (room, readers + 1);
        }
        context.Response.OnCompleted(() => EndSendAsync(bytes));
        return true;
    }

    private static Task EndSendAsync(byte[] bytes)
    {
        lock (BeingSent)
        {
            var (room, readers) = BeingSent[bytes];
            BeingSent[bytes] = (room, readers - 1);
            if (readers == 1)
            {
                BeingSent.Remove(bytes);
                room.Dispose();
            }
        }
        return Task.CompletedTask;
    }
}
