using System.Collections.Concurrent;
using System.Text;

namespace Penstock;

/// <summary>Fetches as many jobs as it has room for, keeps their leases while they run, and reports how each ended.</summary>
internal sealed class Worker(PenstockClient client, string queue, WorkerOptions options, Func<Delivery, CancellationToken, Task> handle)
    : IDisposable
{
    public const int MaxBatch = 1000;

    private const int MaxErrorLength = 1024;

    // Bounds how long a dead connection can go unnoticed.
    private static readonly TimeSpan FetchWait = TimeSpan.FromSeconds(20);

    private readonly string _name = options.Name ?? Guid.NewGuid().ToString("N");
    private readonly TimeSpan _retryGap = LeaseTerms.RetryGap(options.Lease);

    // A slot is taken for each job that runs or is being fetched.
    private readonly SemaphoreSlim _slots = new(options.Concurrency);

    // By receipt. The sources have no timer and no link, so they need no disposal that a cancellation could race with.
    private readonly ConcurrentDictionary<string, CancellationTokenSource> _running = new();
    private readonly CancellationTokenSource _drained = new(Timeout.InfiniteTimeSpan, client.Time);

    public async Task RunAsync(CancellationToken stop, CancellationToken hurry)
    {
        // Leases are kept until the last handler returns, even one that was cancelled.
        using var renewal = new Renewal(client, options.Lease, ExtendAsync);
        try
        {
            await FetchAsync(stop).ConfigureAwait(false);
        }
        catch (OperationCanceledException) when (stop.IsCancellationRequested)
        {
            // This is how a stop ends the fetching.
        }
        finally
        {
            await DrainAsync(hurry).ConfigureAwait(false);
            await client.TryAsync(() => client.CallAsync(Begin("JOB.LEAVE").Add(_name), CancellationToken.None)).ConfigureAwait(false);
        }
    }

    public void Dispose() => _drained.Dispose();

    private async Task FetchAsync(CancellationToken stop)
    {
        for (var resume = true; ;)
        {
            var free = await ReserveAsync(stop).ConfigureAwait(false);
            try
            {
                foreach (var job in await FetchAsync(free, resume, stop).ConfigureAwait(false))
                {
                    Start(job);
                    free--;
                }
                resume = false;
            }
            catch (PenstockException e) when (e.IsTransient)
            {
                LogNotFetched(client.Logger, queue, e);
                await RecoverAsync(stop).ConfigureAwait(false);
            }
            finally
            {
                if (free > 0)
                {
                    _slots.Release(free);
                }
            }
        }
    }

    private async Task<Delivery[]> FetchAsync(int count, bool resume, CancellationToken stop)
    {
        Command Build() => new Command("JOB.FETCH") { Lane = Lane.Fetching }.Add(queue).Add(_name).Option("COUNT"u8, count).Option("LEASE"u8, options.Lease)
            .Add("ATTEMPTS"u8).Add(options.Attempts).Flag("RESUME"u8, resume);

        var wait = resume ? TimeSpan.Zero : FetchWait;
        var reply = await client.WaitAsync(Build, static jobs => jobs.AsArray().Count == 0, wait, stop).ConfigureAwait(false);
        return [.. reply.AsArray().Select(Delivery.Read)];
    }

    /// <summary>Waits for a free slot, and takes all that there are.</summary>
    private async Task<int> ReserveAsync(CancellationToken stop)
    {
        await _slots.WaitAsync(stop).ConfigureAwait(false);
        var count = 1;
        while (count < MaxBatch && _slots.Wait(0, CancellationToken.None))
        {
            count++;
        }
        return count;
    }

    // Leases may have expired in an outage. Renewing them comes first, or the next fetch would take this worker's own jobs over.
    private async Task RecoverAsync(CancellationToken stop)
    {
        while (await client.SleepAsync(_retryGap, stop).ConfigureAwait(false))
        {
            try
            {
                await ExtendAsync().WaitAsync(stop).ConfigureAwait(false);
                return;
            }
            catch (PenstockException e) when (e.IsTransient)
            {
                // The renewal in the background logs the same failure.
            }
        }
    }

    private void Start(Delivery job)
    {
        var cancel = _running[job.Receipt] = new CancellationTokenSource();
        _ = Task.Run(() => AttemptAsync(job, cancel.Token));
    }

    private async Task AttemptAsync(Delivery job, CancellationToken cancel)
    {
        try
        {
            // A handler that fails after it was cancelled says nothing about its job.
            var failure = await FailureOfAsync(job, cancel).ConfigureAwait(false);
            if (failure is null || !cancel.IsCancellationRequested)
            {
                using var verdict = Verdict(job, failure);
                await ReportAsync(verdict).ConfigureAwait(false);
            }
        }
        catch (Exception e)
        {
            LogNotReported(client.Logger, job.Id, queue, e);
        }
        finally
        {
            _running.TryRemove(job.Receipt, out _);
            _slots.Release();
        }
    }

    private async Task<Exception?> FailureOfAsync(Delivery job, CancellationToken cancel)
    {
        try
        {
            await handle(job, cancel).ConfigureAwait(false);
            return null;
        }
        catch (Exception e)
        {
            return e;
        }
    }

    private Command Verdict(Delivery job, Exception? failure)
    {
        if (failure is null)
        {
            return Begin("JOB.ACK").Add(job.Receipt);
        }

        var text = $"{failure.GetType().Name}: {failure.Message}";
        var error = Encoding.UTF8.GetBytes(text, 0, Math.Min(text.Length, MaxErrorLength));
        if (failure is PermanentJobException || job.Attempt >= options.Attempts)
        {
            LogBuried(client.Logger, job.Id, queue, job.Attempt, failure);
            return Begin("JOB.BURY").Add(job.Receipt).Add(error);
        }
        var delay = TimeSpan.FromTicks(Math.Clamp(options.Backoff(job.Attempt).Ticks, 0, LeaseTerms.Longest.Ticks));
        LogRetrying(client.Logger, job.Id, queue, job.Attempt, delay, failure);
        return Begin("JOB.RETRY").Add(job.Receipt).Add(delay).Add(error);
    }

    private async Task ReportAsync(Command verdict)
    {
        while (true)
        {
            try
            {
                await client.SendAsync(verdict, CancellationToken.None).ConfigureAwait(false);
                return;
            }
            catch (PenstockException e) when (e.IsTransient && !_drained.IsCancellationRequested)
            {
                await client.SleepAsync(_retryGap, _drained.Token).ConfigureAwait(false);
            }
        }
    }

    /// <summary>Renews every lease, and cancels the jobs that have been taken over.</summary>
    /// <returns>True, since renewal goes on for the other jobs.</returns>
    private async Task<bool> ExtendAsync()
    {
        foreach (var batch in _running.ToArray().Chunk(MaxBatch))
        {
            var command = Begin("JOB.EXTEND").Add(options.Lease).AddAll(batch.Select(job => job.Key));
            var held = await client.CallAsync(command, CancellationToken.None).ConfigureAwait(false);
            Cancel(batch.Where((_, i) => held[i].AsInt64() == 0));
        }
        return true;
    }

    private async Task DrainAsync(CancellationToken hurry)
    {
        using var onDrained = _drained.Token.Register(() => Cancel(_running));
        using var onHurry = hurry.Register(_drained.Cancel);
        _drained.CancelAfter(options.Drain);
        for (var i = 0; i < options.Concurrency; i++)
        {
            await _slots.WaitAsync(CancellationToken.None).ConfigureAwait(false);
        }
    }

    // On other threads, so that one handler's callbacks hold up neither renewal nor the other handlers.
    private static void Cancel(IEnumerable<KeyValuePair<string, CancellationTokenSource>> jobs)
    {
        foreach (var job in jobs)
        {
            _ = job.Value.CancelAsync();
        }
    }

    private Command Begin(string command) => new Command(command) { Repeatable = true }.Add(queue);

    private static void LogNotFetched(ClientLog logger, string queue, Exception exception) =>
        logger.Warning(23, "JobsNotFetched", "Jobs of {Queue} could not be fetched; trying again.", [queue], exception);

    private static void LogRetrying(ClientLog logger, string job, string queue, int attempt, TimeSpan delay, Exception exception) =>
        logger.Warning(24, "JobFailed", "Job {Job} of {Queue} failed at attempt {Attempt}, and is retried in {Delay}.", [job, queue, attempt, delay], exception);

    private static void LogBuried(ClientLog logger, string job, string queue, int attempt, Exception exception) =>
        logger.Error(25, "JobBuried", "Job {Job} of {Queue} failed for good at attempt {Attempt}.", [job, queue, attempt], exception);

    private static void LogNotReported(ClientLog logger, string job, string queue, Exception exception) =>
        logger.Warning(26, "JobNotReported", "The end of job {Job} of {Queue} could not be reported, so it will run again.", [job, queue], exception);
}
