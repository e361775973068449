using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Security.Authentication;

namespace Penstock;

/// <summary>Opens connections that are known to work, behind a circuit breaker.</summary>
internal sealed class Dialer(PenstockClientOptions options, TimeProvider time, ClientLog logger)
{
    /// <summary>The time between two attempts while calls wait for the server to come back.</summary>
    public static readonly TimeSpan RetryGap = TimeSpan.FromMilliseconds(20);

    private readonly DnsEndPoint[] _endpoints = options.ParseAddresses()!;
    private volatile int _current;

    // Guards the breaker's state, which is the four fields below.
    private readonly Lock _gate = new();
    private int _failures;
    private Exception? _lastFailure;
    private long _lastAttempt;
    private long _failingSince;

    public TimeSpan CommandTimeout => options.CommandTimeout;

    /// <summary>The endpoint that answered last.</summary>
    public int Current => _current;

    /// <summary>Whether the breaker is open.</summary>
    public bool IsBroken
    {
        get
        {
            lock (_gate)
            {
                return _failures >= options.BreakerThreshold && time.GetElapsedTime(_failingSince) >= options.ReconnectWait;
            }
        }
    }

    public async Task<Connection> DialAsync(bool shared = false)
    {
        PassBreaker();
        try
        {
            var connection = await OpenAnyAsync(shared).ConfigureAwait(false);
            CloseBreaker();
            return connection;
        }
        catch (PenstockException e) when (e.Error == PenstockError.Denied)
        {
            // The server is there. Reporting this as an outage, even later, would let limits fail open.
            CloseBreaker();
            throw;
        }
        catch (OperationCanceledException)
        {
            throw CountFailure(new TimeoutException($"{options.Address} did not answer within {options.ConnectTimeout}."));
        }
        catch (Exception e) when (e is SocketException or IOException or PenstockException)
        {
            throw CountFailure(e is PenstockException { InnerException: { } cause } ? cause : e);
        }
    }

    /// <summary>Throws while the breaker is open, which spares callers the wait for an attempt that will likely fail.</summary>
    public void ThrowIfBroken()
    {
        if (IsBroken)
        {
            throw PenstockException.Outage(_lastFailure!, notSent: true);
        }
    }

    private async Task<Connection> OpenAnyAsync(bool shared)
    {
        for (var (at, left) = (_current, _endpoints.Length - 1); ; at = (at + 1) % _endpoints.Length, left--)
        {
            using var deadline = new CancellationTokenSource(options.ConnectTimeout, time);
            try
            {
                var connection = await OpenAsync(at, shared, deadline.Token).ConfigureAwait(false);
                _current = at;
                return connection;
            }
            catch (Exception e) when (left > 0 && e is OperationCanceledException or SocketException or IOException
                or PenstockException { Error: not PenstockError.Denied })
            {
                // Only the last endpoint's failure counts.
            }
        }
    }

    private async Task<Connection> OpenAsync(int at, bool shared, CancellationToken deadline)
    {
        var endpoint = _endpoints[at];
        var socket = new Socket(SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
        Connection? connection = null;
        try
        {
            await socket.ConnectAsync(endpoint, deadline).ConfigureAwait(false);
            socket.SetSocketOption(SocketOptionLevel.Socket, SocketOptionName.KeepAlive, true);
            socket.SetSocketOption(SocketOptionLevel.Tcp, SocketOptionName.TcpKeepAliveTime, 30);
            var stream = await SecureAsync(new NetworkStream(socket), endpoint.Host, deadline).ConfigureAwait(false);
            connection = new Connection(socket, stream, options.CommandTimeout, time) { Endpoint = at, Defers = shared };

            if (!string.IsNullOrEmpty(options.AccessKey))
            {
                using var auth = new Command("AUTH").Add(options.AccessKey);
                await GreetAsync(connection, auth, deadline).ConfigureAwait(false);
            }

            if (shared)
            {
                // Otherwise a silent near cache would hold up all that follows a write. The ping tells what a failure means.
                using var defer = new Command("CLIENT").Add("DEFER"u8);
                await ((Task)connection.SendAsync(defer, options.ConnectTimeout, deadline)).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            }

            // A server that accepts but never answers must not be sent charges, which it might apply much later.
            // A node that has lost its Valkey answers with an error.
            using var ping = new Command("PING");
            await GreetAsync(connection, ping, deadline).ConfigureAwait(false);
            return connection;
        }
        catch
        {
            connection?.Dispose();
            socket.Dispose();
            throw;
        }
    }

    private async Task GreetAsync(Connection connection, Command greeting, CancellationToken deadline)
    {
        try
        {
            await connection.SendAsync(greeting, options.ConnectTimeout, deadline).ConfigureAwait(false);
        }
        catch (PenstockException e) when (e.Error == PenstockError.Invalid && e.Message.Contains("AUTH", StringComparison.Ordinal))
        {
            // A server without access keys answers AUTH with a plain error.
            throw new PenstockException(PenstockError.Denied, e.Message);
        }
    }

    private async Task<Stream> SecureAsync(NetworkStream stream, string host, CancellationToken deadline)
    {
        if (!options.UseTls && options.ConfigureTls is null)
        {
            return stream;
        }
        var handshake = new SslClientAuthenticationOptions { TargetHost = host };
        options.ConfigureTls?.Invoke(handshake);
        var secured = new SslStream(stream);
        try
        {
            await secured.AuthenticateAsClientAsync(handshake, deadline).ConfigureAwait(false);
            return secured;
        }
        catch (Exception e)
        {
            await secured.DisposeAsync().ConfigureAwait(false);
            if (e is AuthenticationException)
            {
                // As an outage, a bad certificate would let anyone in the path switch the limits off.
                throw new PenstockException(PenstockError.Denied, e.Message, e);
            }
            throw;
        }
    }

    private void PassBreaker()
    {
        lock (_gate)
        {
            var idle = time.GetElapsedTime(_lastAttempt);
            if (_failures == 0 || idle > options.BreakDuration + options.ConnectTimeout + (2 * options.ReconnectWait))
            {
                _failingSince = time.GetTimestamp(); // older failures say nothing about now
            }
            else if (IsBroken ? idle < options.BreakDuration : idle < RetryGap && options.ReconnectWait > TimeSpan.Zero)
            {
                throw PenstockException.Outage(_lastFailure!, notSent: true);
            }
            _lastAttempt = time.GetTimestamp();
        }
    }

    private void CloseBreaker()
    {
        lock (_gate)
        {
            if (_failures > 0)
            {
                LogReconnected(logger, options.Address);
            }
            _failures = 0;
        }
    }

    private PenstockException CountFailure(Exception cause)
    {
        lock (_gate)
        {
            if (_failures == 0)
            {
                LogUnreachable(logger, options.Address, cause.Message);
            }
            _failures = Math.Min(_failures, options.BreakerThreshold - 1) + 1;
            (_lastFailure, _lastAttempt) = (cause, time.GetTimestamp());
        }
        return PenstockException.Outage(cause, notSent: true);
    }

    private static void LogUnreachable(ClientLog logger, string address, string reason) =>
        logger.Warning(1, "Unreachable", "Penstock at {Address} is unreachable: {Reason}", [address, reason]);

    private static void LogReconnected(ClientLog logger, string address) =>
        logger.Info(2, "Reconnected", "Penstock at {Address} answers again.", [address]);
}
