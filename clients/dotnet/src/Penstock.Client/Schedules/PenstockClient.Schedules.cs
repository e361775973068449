namespace Penstock;

public sealed partial class PenstockClient
{
    /// <summary>Runs a task if no instance has taken the current window. It first waits for an earlier run and its hold.</summary>
    /// <param name="name">Names the schedule.</param>
    /// <param name="options">Its windows.</param>
    /// <param name="task">Gets the window, and a token that is also cancelled before the run's lock can expire.</param>
    /// <param name="cancellationToken">Ends the wait, or is passed on to the task.</param>
    /// <returns>False if another instance has the window. An outage is an exception, never false.</returns>
    /// <exception cref="TimeoutException">An earlier run or its hold outlasted the window.</exception>
    /// <exception cref="LockLostException">The run's lock did not last.</exception>
    public async Task<bool> TryRunWindowAsync(
        string name, ScheduleOptions options, Func<ScheduleWindow, CancellationToken, Task> task, CancellationToken cancellationToken = default)
    {
        var schedule = new Schedule(name, options, task);
        var window = options.WindowAt(Time.GetUtcNow());
        if (await ClaimWindowAsync(schedule, window, Guid.NewGuid().ToString("N"), cancellationToken).ConfigureAwait(false) is not { } held)
        {
            return false;
        }
        await schedule.RunAsync(held, window, cancellationToken).ConfigureAwait(false);
        return true;
    }

    /// <summary>Tries for the current window, and then for each that follows. Call it in every instance.</summary>
    /// <remarks>
    /// A task that fails is logged and not repeated. An outage is retried. The call throws only if
    /// the server refuses the schedule or the access key.
    /// </remarks>
    /// <param name="name">Names the schedule.</param>
    /// <param name="options">Its windows.</param>
    /// <param name="task">Gets the window, and a token that is also cancelled before the run's lock can expire.</param>
    /// <param name="stoppingToken">Ends the schedule, and the call then returns normally.</param>
    public async Task RunScheduleAsync(
        string name, ScheduleOptions options, Func<ScheduleWindow, CancellationToken, Task> task, CancellationToken stoppingToken = default)
    {
        var schedule = new Schedule(name, options, task);
        while (!stoppingToken.IsCancellationRequested)
        {
            var window = options.WindowAt(Time.GetUtcNow());
            await ContendAsync(schedule, window, stoppingToken).ConfigureAwait(false);

            // In steps, so as to notice a clock that is set.
            for (var now = Time.GetUtcNow(); now >= window.Start && now < window.End; now = Time.GetUtcNow())
            {
                if (!await this.SleepAsync(window.End - now < WaitRound ? window.End - now : WaitRound, stoppingToken).ConfigureAwait(false))
                {
                    return;
                }
            }
        }
    }

    /// <summary>Returns once the window has been taken or is over.</summary>
    /// <remarks>
    /// A claim whose answer was lost may hold the window and its lock, so that one is asked about past the window's end,
    /// until the lock would have expired.
    /// </remarks>
    private async Task ContendAsync(Schedule schedule, ScheduleWindow window, CancellationToken stoppingToken)
    {
        // The same ID gets the window again after a lost reply, so it must never be sent once the task has run.
        var id = Guid.NewGuid().ToString("N");
        DateTimeOffset until;
        do
        {
            PenstockLock? held = null;
            try
            {
                if ((held = await ClaimWindowAsync(schedule, window, id, stoppingToken).ConfigureAwait(false)) is not null)
                {
                    await schedule.RunAsync(held, window, stoppingToken).ConfigureAwait(false);
                }
                return;
            }
            catch (OperationCanceledException) when (stoppingToken.IsCancellationRequested)
            {
                return;
            }
            catch (Exception e) when (held is not null)
            {
                LogTaskFailed(Logger, schedule.Name, window.Start, e);
                return;
            }
            catch (Exception e) when (e is PenstockException { IsTransient: true } or TimeoutException or LockLostException)
            {
                LogWindowNotClaimed(Logger, schedule.Name, window.Start, e);
                until = e is PenstockException ? window.End + schedule.Options.Ttl : window.End;
            }
        }
        while (Time.GetUtcNow() < until
            && await this.SleepAsync(LeaseTerms.RetryGap(schedule.Options.Every), stoppingToken).ConfigureAwait(false));
    }

    /// <returns>The run's lock, or null if another instance has the window.</returns>
    private async Task<PenstockLock?> ClaimWindowAsync(Schedule schedule, ScheduleWindow window, string id, CancellationToken cancellationToken)
    {
        var (key, ttl) = ($"penstock:schedule:{{{schedule.Name}}}", schedule.Options.Ttl);
        Command Build() => new Command("WINDOW") { Repeatable = true, Unclaimed = ReleaseUnclaimed }
            .Add(key).Add(window.Start.ToUnixTimeMilliseconds()).Add(id).Add(ttl);

        void ReleaseUnclaimed(RespValue late)
        {
            if (late[0].Is("acquired"u8))
            {
                Forget(() => ReleaseLeaseAsync(key, late[1].AsInt64()));
            }
        }

        var asked = Time.GetTimestamp();
        var wait = TimeSpan.FromTicks(Math.Max((window.End - Time.GetUtcNow()).Ticks, 0));
        var reply = await WaitAsync(Build, static answer => answer[0].Is("busy"u8), wait, cancellationToken).ConfigureAwait(false);
        return reply[0].AsString() switch
        {
            "acquired" => await KeepAsync(key, reply[1].AsInt64(), ttl, asked).ConfigureAwait(false) ?? throw new LockLostException(),
            "taken" => null,
            "busy" => throw new TimeoutException("An earlier run, or its hold, outlasted the window."),
            var word => throw PenstockException.Unexpected($"\"{word}\" to a claim on a window"),
        };
    }

    private static void LogTaskFailed(ClientLog logger, string schedule, DateTimeOffset start, Exception exception) =>
        logger.Error(21, "ScheduledTaskFailed", "The schedule {Schedule} failed in the window of {Start}.", [schedule, start], exception);

    private static void LogWindowNotClaimed(ClientLog logger, string schedule, DateTimeOffset start, Exception exception) =>
        logger.Warning(22, "WindowNotClaimed", "The schedule {Schedule} could not claim the window of {Start}.", [schedule, start], exception);

    private sealed class Schedule
    {
        private readonly Func<ScheduleWindow, CancellationToken, Task> _task;

        public Schedule(string name, ScheduleOptions options, Func<ScheduleWindow, CancellationToken, Task> task)
        {
            ArgumentException.ThrowIfNullOrEmpty(name);
            ArgumentNullException.ThrowIfNull(options);
            ArgumentNullException.ThrowIfNull(task);
            options.Check().ThrowIfFailed(nameof(options));
            (Name, Options, _task) = (name, options, task);
        }

        public string Name { get; }

        public ScheduleOptions Options { get; }

        public Task RunAsync(PenstockLock held, ScheduleWindow window, CancellationToken cancellationToken) =>
            held.WhileAsync(stop => _task(window with { Fence = held.Fence }, stop), Options.Hold, cancellationToken);
    }
}
