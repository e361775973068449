namespace Penstock;

/// <summary>Writes that must reach the server although their first try failed. A stopping host waits for them.</summary>
/// <remarks>Each call that is handed in must be harmless to repeat.</remarks>
internal sealed class Backlog(TimeProvider time, ClientLog logger)
{
    private const int Capacity = 10_000;

    private readonly Lock _gate = new();
    private readonly Dictionary<Task, Action?> _pending = []; // with what to do if the host stops first
    private int _admitted;

    /// <summary>Repeats a call, with growing pauses, until it has a final answer or <paramref name="limit"/> has passed.</summary>
    /// <param name="call">One try.</param>
    /// <param name="limit">For how long to try.</param>
    /// <param name="back">Gives a task that cuts a pause short once an outage is over.</param>
    public async Task PersistAsync(Func<Task> call, TimeSpan limit, Func<Task>? back = null)
    {
        var started = time.GetTimestamp();
        for (var pause = 20; ; pause = Math.Min(2 * pause, 1000))
        {
            var over = back?.Invoke();
            try
            {
                await call().ConfigureAwait(false);
                return;
            }
            catch (PenstockException e) when (e.MayPass && time.GetElapsedTime(started) < limit)
            {
                var rest = Task.Delay(TimeSpan.FromMilliseconds(Random.Shared.Next(pause / 2, pause)), time);
                await (e.IsOutage && over is not null ? Task.WhenAny(rest, over) : rest).ConfigureAwait(false);
            }
        }
    }

    /// <summary>Persists in the background, unless too many calls are waiting already.</summary>
    /// <returns>A task that never fails, and says whether the call landed.</returns>
    public Task<bool> RetryAsync(Func<Task> call, TimeSpan limit, Action? stranded = null) => TrackAsync(async () =>
    {
        try
        {
            await (Interlocked.Increment(ref _admitted) <= Capacity ? PersistAsync(call, limit) : call()).ConfigureAwait(false);
        }
        finally
        {
            Interlocked.Decrement(ref _admitted);
        }
    }, stranded);

    /// <summary>Runs work that a stopping host waits for, and that something else bounds in number.</summary>
    /// <returns>Whether the work succeeded. A failure of the server is logged.</returns>
    public async Task<bool> TrackAsync(Func<Task> work, Action? stranded = null)
    {
        var done = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        lock (_gate)
        {
            _pending.Add(done.Task, stranded);
        }
        try
        {
            await work().ConfigureAwait(false);
            return true;
        }
        catch (Exception e) when (e is PenstockException or ObjectDisposedException)
        {
            LogGivenUp(logger, e.Message);
            return false;
        }
        finally
        {
            lock (_gate)
            {
                _pending.Remove(done.Task);
            }
            done.SetResult();
        }
    }

    /// <summary>Waits until nothing is left, or else logs how much is.</summary>
    public async Task DrainAsync(CancellationToken cancellationToken)
    {
        while (Pending() is { Length: > 0 } pending)
        {
            if (cancellationToken.IsCancellationRequested)
            {
                LogStranded(logger, pending.Length);
                Array.ForEach(pending, each => each.Value?.Invoke());
                return;
            }
            await Task.WhenAll(pending.Select(each => each.Key)).WaitAsync(cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }
    }

    private KeyValuePair<Task, Action?>[] Pending()
    {
        lock (_gate)
        {
            return [.. _pending];
        }
    }

    private static void LogGivenUp(ClientLog logger, string reason) =>
        logger.Warning(5, "GivenUp", "A write to Penstock was given up: {Reason}", [reason]);

    private static void LogStranded(ClientLog logger, int count) =>
        logger.Error(6, "Stranded", "The host stopped before {Count} writes reached Penstock. Answers among them become unknown outcomes.", [count]);
}
