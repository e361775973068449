using System.Diagnostics;

namespace Penstock;

/// <summary>
/// Renews the lease of a near cache for as long as there are hits. It does so by long polls on a connection of its own. Each
/// answer names the keys that are recalled, and the next poll acknowledges them.
/// </summary>
internal sealed class NearWatcher(NearCache near, Dialer dialer) : IDisposable
{
    // The longest pause between two hits that makes a lease worth its renewals.
    private static readonly TimeSpan HotGap = TimeSpan.FromMilliseconds(100);

    // How long the client goes without a lease after failing to get one.
    private static readonly TimeSpan Pause = TimeSpan.FromSeconds(1);

    // Guards the changes of _running and _disposed. Only a run uses _connection, or else Dispose.
    private readonly Lock _gate = new();
    private volatile bool _running;
    private volatile bool _disposed;
    private Connection? _connection;
    private long _lastHit;

    /// <summary>Hears of a hit that took a round trip, and that a lease would have served.</summary>
    public void Missed()
    {
        if (Stopwatch.GetElapsedTime(Interlocked.Exchange(ref _lastHit, Stopwatch.GetTimestamp())) > HotGap || _running)
        {
            return;
        }
        lock (_gate)
        {
            if (_running || _disposed)
            {
                return;
            }
            _running = true;
        }
        ThreadPool.UnsafeQueueUserWorkItem(static self => _ = self.RunAsync(), this, preferLocal: false); // without the request's context
    }

    /// <summary>Ends the lease. A run that is under way still reports the last hits.</summary>
    public void Dispose()
    {
        lock (_gate)
        {
            _disposed = true;
            if (!_running)
            {
                _connection?.Dispose();
            }
        }
        near.Suspend();
    }

    private async Task RunAsync()
    {
        try
        {
            if (_connection is not { Failure: null })
            {
                _connection = await dialer.DialAsync().ConfigureAwait(false);
            }
            await HoldAsync(_connection).ConfigureAwait(false);
        }
        catch (PenstockException)
        {
            // Reads go to the server, and report what is wrong. Another poll would acknowledge what was never heard.
            near.Suspend();
            _connection?.Dispose();
            await Task.Delay(Pause).ConfigureAwait(false);
        }
        lock (_gate)
        {
            _running = false;
            if (_disposed)
            {
                _connection?.Dispose();
            }
        }
    }

    /// <summary>Keeps a lease until the hits cease, and then gives it up.</summary>
    private async Task HoldAsync(Connection connection)
    {
        for (var busy = Instant.Now; Instant.Now.IsBefore(busy.After(HotGap)) && !_disposed;)
        {
            var (asked, hits) = (Instant.Now, near.TakeHits());
            busy = hits > 0 ? asked : busy;
            var reply = await PollAsync(connection, hits, release: false).ConfigureAwait(false);
            near.Renew(reply[0].AsInt64(), asked.After(reply[1].AsDuration()), reply[2].AsArray());
        }
        near.Suspend();
        await PollAsync(connection, near.TakeHits(), release: true).ConfigureAwait(false);
    }

    private async Task<RespValue> PollAsync(Connection connection, long hits, bool release)
    {
        using var poll = new Command("FILLWATCH").Add(hits).Flag("RELEASE"u8, release);
        return await connection.SendAsync(poll, dialer.CommandTimeout + HotGap, CancellationToken.None).ConfigureAwait(false);
    }
}
