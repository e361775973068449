using System.Collections.Concurrent;
using System.Net;
using System.Net.Sockets;
using System.Text;

namespace Penstock.Tests;

/// <summary>Passes connections on to a server, by default the test's Penstock, and fails as a network does.</summary>
internal sealed class Relay : IDisposable
{
    private readonly TcpListener _listener = new(IPAddress.Loopback, 0);
    private readonly ConcurrentBag<Socket> _sockets = [];
    private readonly IPEndPoint _server;
    private volatile TaskCompletionSource? _held;
    private volatile bool _cut;
    private int _passing;
    private int _loseReply;
    private Trap? _trap;

    public Relay(string? server = null)
    {
        _server = IPEndPoint.Parse(server ?? Server);
        _listener.Start();
        _ = AcceptAsync();
    }

    public string Address => _listener.LocalEndpoint.ToString()!;

    public Runs Connections { get; } = new();

    /// <summary>Set when a reply is first held back.</summary>
    public TaskCompletionSource Holding { get; } = Signal();

    /// <summary>Closes every connection, and each new one until <see cref="Restore"/>.</summary>
    public void Cut()
    {
        _cut = true;
        while (_sockets.TryTake(out var socket))
        {
            socket.Dispose();
        }
    }

    /// <summary>Lets commands through, but holds their replies until <see cref="Restore"/>.</summary>
    public void HoldReplies(int largerThan = 0) => (_passing, _held) = (largerThan, Signal());

    /// <summary>Closes the connection of the next reply in its place.</summary>
    public void LoseReply() => _loseReply = 1;

    /// <summary>Closes the connection of the next command that has a text, in place of the command or else of its reply.</summary>
    public void LoseAt(string text, bool deliver) => _trap = new Trap(Encoding.UTF8.GetBytes(text), deliver);

    public void Restore()
    {
        _cut = false;
        _held?.TrySetResult();
    }

    public void Dispose()
    {
        _listener.Dispose();
        Cut();
    }

    private async Task AcceptAsync()
    {
        while (true)
        {
            _ = ServeAsync(await _listener.AcceptSocketAsync());
        }
    }

    private async Task ServeAsync(Socket client)
    {
        using var near = client;
        using var far = new Socket(SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
        Connections.Next();
        _sockets.Add(near);
        if (!_cut)
        {
            await far.ConnectAsync(_server);
            var (commands, replies) = (CopyAsync(near, far, replies: false), CopyAsync(far, near, replies: true));
            if (await Task.WhenAny(commands, replies) == commands && await commands)
            {
                far.Shutdown(SocketShutdown.Send); // a client that has only stopped sending still gets its replies
                await replies;
            }
        }
    }

    /// <returns>False if a trap has ended the connection.</returns>
    private async Task<bool> CopyAsync(Socket from, Socket to, bool replies)
    {
        var buffer = new byte[16 << 10];
        while (await from.ReceiveAsync(buffer) is > 0 and var read && !(replies && Interlocked.Exchange(ref _loseReply, 0) == 1))
        {
            if (!replies && _trap is { } trap && buffer.AsSpan(0, read).IndexOf(trap.Text) >= 0)
            {
                _trap = null;
                from.Shutdown(SocketShutdown.Send);
                await to.SendAsync(buffer.AsMemory(0, trap.Deliver ? read : 0));
                return false;
            }
            if (replies && read > _passing && _held is { Task.IsCompleted: false } held)
            {
                Holding.TrySetResult();
                await held.Task;
            }
            await to.SendAsync(buffer.AsMemory(0, read));
        }
        return true;
    }

    private sealed record Trap(byte[] Text, bool Deliver);
}
