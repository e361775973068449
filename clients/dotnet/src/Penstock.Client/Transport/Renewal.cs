namespace Penstock;

/// <summary>Keeps a claim alive, by renewing it three times in each of its lifetimes, until it is disposed or lost.</summary>
internal sealed class Renewal : IDisposable
{
    private readonly PenstockClient _client;
    private readonly Func<Task<bool>> _renew;
    private readonly Action? _lost;
    private readonly TimeSpan _interval;
    private readonly TimeSpan _retryGap;
    private readonly ITimer _timer;

    // Guards the start of a renewal against a stop, so that StopAsync sees the last one.
    private readonly Lock _gate = new();
    private Task _latest = Task.CompletedTask;
    private volatile bool _stopped;

    /// <param name="client">Supplies the clock and the log.</param>
    /// <param name="lifetime">How long the claim lasts unless renewed.</param>
    /// <param name="renew">Answers false once the claim is someone else's.</param>
    /// <param name="lost">Called then. An outage alone loses nothing: renewal goes on.</param>
    public Renewal(PenstockClient client, TimeSpan lifetime, Func<Task<bool>> renew, Action? lost = null)
    {
        (_client, _renew, _lost) = (client, renew, lost);
        _interval = TimeSpan.FromMilliseconds(Math.Clamp(lifetime.TotalMilliseconds / 3, 1, int.MaxValue));
        _retryGap = LeaseTerms.RetryGap(lifetime);
        _timer = client.Time.CreateTimer(static self => ((Renewal)self!).Tick(), this, Timeout.InfiniteTimeSpan, Timeout.InfiniteTimeSpan);
        _timer.Change(_interval, Timeout.InfiniteTimeSpan);
    }

    /// <summary>Stops renewing. The task ends when no renewal is under way.</summary>
    public Task StopAsync()
    {
        lock (_gate)
        {
            _stopped = true;
            _timer.Dispose();
            return _latest;
        }
    }

    public void Dispose() => _ = StopAsync();

    private void Tick()
    {
        lock (_gate)
        {
            if (!_stopped)
            {
                _latest = Task.Run(RenewAsync);
            }
        }
    }

    private async Task RenewAsync()
    {
        var next = _interval;
        try
        {
            if (!await _renew().ConfigureAwait(false))
            {
                if (!_stopped)
                {
                    _lost?.Invoke();
                }
                return;
            }
        }
        catch (PenstockException e)
        {
            LogNotRenewed(_client.Logger, e);
            next = _retryGap;
        }
        catch (ObjectDisposedException)
        {
            return;
        }
        if (!_stopped)
        {
            _timer.Change(next, Timeout.InfiniteTimeSpan);
        }
    }

    private static void LogNotRenewed(ClientLog logger, Exception exception) =>
        logger.Warning(4, "NotRenewed", "A claim could not be renewed; trying again.", [], exception);
}
