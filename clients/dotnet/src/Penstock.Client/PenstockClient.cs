using System.Collections.Frozen;
using System.Diagnostics.Metrics;

namespace Penstock;

/// <summary>A client of one Penstock server. It is safe for concurrent use, and one is enough for a process.</summary>
/// <remarks>
/// The client connects on first use and again after a failure, and calls wait out a short restart. A call that fails
/// throws <see cref="PenstockException"/>. Cancelling a call ends the wait for its reply, not the command; a claim, lease
/// or permit that it wins is given back. Durations count in whole milliseconds, rounded up.
/// </remarks>
public sealed partial class PenstockClient : IDisposable
{
    // These change the state of a connection or the number of its replies, which would reach other callers.
    private static readonly FrozenSet<string> StatefulCommands = FrozenSet.Create(
        StringComparer.OrdinalIgnoreCase,
        ["AUTH", "CLIENT", "DISCARD", "EXEC", "FILLWATCH", "HELLO", "MONITOR", "MULTI", "PSUBSCRIBE", "PUNSUBSCRIBE", "QUIT", "RESET",
         "SELECT", "SSUBSCRIBE", "SUBSCRIBE", "SUNSUBSCRIBE", "UNSUBSCRIBE", "UNWATCH", "WATCH"]);

    private static readonly FrozenSet<string> BlockingCommands = FrozenSet.Create(
        StringComparer.OrdinalIgnoreCase,
        ["BLMOVE", "BLMPOP", "BLPOP", "BRPOP", "BRPOPLPUSH", "BZMPOP", "BZPOPMAX", "BZPOPMIN"]);

    // The commands that block only with a certain option, which cannot come before a certain argument.
    private static readonly FrozenDictionary<string, (string Word, int From)> BlockingOptions = new Dictionary<string, (string, int)>
    {
        ["XREAD"] = ("BLOCK", 0),
        ["XREADGROUP"] = ("BLOCK", 3),
        ["FILLGET"] = ("WAIT", 2),
        ["JOB.FETCH"] = ("WAIT", 2),
        ["IDEM.BEGIN"] = ("WAIT", 2),
        ["LEASE"] = ("WAIT", 2),
        ["LIMIT"] = ("WAIT", 3),
        ["POLICY.CHECK"] = ("WAIT", 1),
        ["SEMAPHORE"] = ("WAIT", 3),
        ["WINDOW"] = ("WAIT", 4),
    }.ToFrozenDictionary(StringComparer.OrdinalIgnoreCase);

    private readonly CancellationTokenSource _closing = new();
    private readonly Dialer _dialer;
    private readonly Lanes _lanes;
    private readonly ParkedLines _parked;
    private readonly Resender _resender;
    private readonly CommandTelemetry _telemetry;

    /// <summary>Creates a client with the default options.</summary>
    /// <param name="address">The server's RESP address, as <c>host:port</c>, or a connection string.</param>
    public PenstockClient(string address)
        : this(PenstockClientOptions.Parse(address))
    {
    }

    /// <summary>Creates a client.</summary>
    /// <param name="options">How to reach the server.</param>
    /// <param name="meterFactory">Where to report the duration of commands.</param>
    /// <param name="timeProvider">The clock for timeouts and renewals.</param>
    /// <exception cref="ArgumentException">An option is out of range.</exception>
    public PenstockClient(PenstockClientOptions options, IMeterFactory? meterFactory = null, TimeProvider? timeProvider = null)
    {
        ArgumentNullException.ThrowIfNull(options);
        options.Check().ThrowIfFailed(nameof(options));
        Time = timeProvider ?? TimeProvider.System;
        Logger = new ClientLog(options.Log);
        _dialer = new Dialer(options, Time, Logger);
        _parked = new ParkedLines(_dialer, options);
        _lanes = new Lanes(_dialer, _parked, options.CommandTimeout);
        _near = new NearCache(options.NearCacheSize);
        _nearWatcher = new NearWatcher(_near, _dialer);
        _resender = new Resender(_dialer, options.ReconnectWait, Time);
        _telemetry = new CommandTelemetry(meterFactory, Time);
        _apiKeys = new KeyCache(Time, AskAboutApiKeyAsync, ReadApiKeyVersionAsync);
        Backlog = new Backlog(Time, Logger);
    }

    internal TimeProvider Time { get; }

    internal ClientLog Logger { get; }

    internal Backlog Backlog { get; }

    /// <summary>Checks that the server answers and accepts the access key.</summary>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public Task PingAsync(CancellationToken cancellationToken = default) =>
        CallAsync(new Command("PING") { Repeatable = true }, cancellationToken);

    /// <summary>Sends any command that answers at once, such as <c>ExecuteAsync("INCRBY", ["visits", 2])</c>. It is never resent.</summary>
    /// <param name="command">The name of the command.</param>
    /// <param name="arguments">Its arguments.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    /// <exception cref="ArgumentException">The command blocks, or changes the state of the shared connection.</exception>
    public Task<RespValue> ExecuteAsync(string command, IReadOnlyList<RespArgument> arguments, CancellationToken cancellationToken = default)
    {
        CheckRaw(command, arguments);
        if (BlockingCommands.Contains(command)
            || (BlockingOptions.TryGetValue(command, out var option) && HasOption(arguments.Skip(option.From), option.Word)))
        {
            throw new ArgumentException($"{command} would hold up every other call. Use {nameof(ExecuteBlockingAsync)}.", nameof(command));
        }
        return CallAsync(Raw(command, arguments, lane: command.StartsWith("EVAL", StringComparison.OrdinalIgnoreCase) ? Lane.Script : Lane.Raw), cancellationToken);
    }

    /// <summary>Sends a command that may wait on the server, such as <c>BLPOP</c>, on a connection of its own.</summary>
    /// <param name="command">The name of the command.</param>
    /// <param name="arguments">Its arguments.</param>
    /// <param name="wait">The longest that the arguments let the server wait.</param>
    /// <param name="cancellationToken">Ends the wait, on the server too.</param>
    /// <returns>The reply, or nil if the wait ran out before a connection was free.</returns>
    /// <exception cref="ArgumentException">The command changes the state of its connection.</exception>
    public async Task<RespValue> ExecuteBlockingAsync(
        string command, IReadOnlyList<RespArgument> arguments, TimeSpan wait, CancellationToken cancellationToken = default)
    {
        CheckRaw(command, arguments);
        ArgumentOutOfRangeException.ThrowIfLessThanOrEqual(wait, TimeSpan.Zero);

        // The arguments fix how long the server waits, so time spent in the queue cannot come off the deadline.
        using var slot = await _parked.EnterAsync(wait, cancellationToken).ConfigureAwait(false);
        return slot is null ? default : await ParkAsync(() => Raw(command, arguments), () => wait, cancellationToken).ConfigureAwait(false);
    }

    /// <summary>Closes every connection. Calls in flight fail as unavailable, and subscriptions end.</summary>
    public void Dispose()
    {
        _closing.Cancel();
        _nearWatcher.Dispose();
        _lanes.Dispose();
        _parked.Dispose();
    }

    /// <summary>Sends a command and disposes it.</summary>
    internal async Task<RespValue> CallAsync(Command command, CancellationToken cancellationToken)
    {
        using (command)
        {
            return await SendAsync(command, cancellationToken).ConfigureAwait(false);
        }
    }

    /// <summary>Sends a command that answers at once and is harmless to repeat, so that it outlasts a broken connection.</summary>
    internal Task<RespValue> ExecuteRepeatableAsync(string command, IReadOnlyList<RespArgument> arguments, CancellationToken cancellationToken = default) =>
        CallAsync(Raw(command, arguments, repeatable: true), cancellationToken);

    /// <summary>Reads a string, and takes a connection of its own only if that turns out to be large.</summary>
    /// <returns>No bytes for a missing key.</returns>
    internal async Task<RespValue> ReadStringAsync(string key, CancellationToken cancellationToken)
    {
        var start = await ExecuteRepeatableAsync("GETRANGE", [key, 0, Lanes.MaxShared], cancellationToken).ConfigureAwait(false);
        return start.AsBytes().Length <= Lanes.MaxShared
            ? start
            : await CallAsync(Raw("GET", [key], repeatable: true, Lane.Fetching), cancellationToken).ConfigureAwait(false);
    }

    private async Task<bool> ConfirmAsync(Command command, CancellationToken cancellationToken) =>
        (await CallAsync(command, cancellationToken).ConfigureAwait(false)).AsInt64() == 1;

    /// <summary>Sends a command that the caller disposes.</summary>
    internal Task<RespValue> SendAsync(Command command, CancellationToken cancellationToken) =>
        _telemetry.Enabled ? ObserveAsync(command, cancellationToken) : TransmitAsync(command, cancellationToken);

    private Task<RespValue> ObserveAsync(Command command, CancellationToken cancellationToken) =>
        _telemetry.ObserveAsync(command.Name, () => TransmitAsync(command, cancellationToken));

    private Task<RespValue> TransmitAsync(Command command, CancellationToken cancellationToken) =>
        _resender.SendAsync(command.Repeatable, (Line: _lanes, Command: command), static (call, ct) => call.Line.SendAsync(call.Command, ct), cancellationToken);

    /// <summary>Asks on the shared connection, and takes a connection of its own only if the answer is worth waiting on.</summary>
    internal async Task<RespValue> WaitAsync(
        Func<Command> build, Func<RespValue, bool> mustWait, TimeSpan wait, CancellationToken cancellationToken)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(wait, TimeSpan.Zero);
        var started = Time.GetTimestamp();
        var reply = await FetchAsync(build, cancellationToken).ConfigureAwait(false);
        if (wait == TimeSpan.Zero || !mustWait(reply))
        {
            return reply;
        }

        using var slot = await _parked.EnterAsync(wait, cancellationToken).ConfigureAwait(false);
        if (slot is null || Time.GetElapsedTime(started) >= wait)
        {
            return await FetchAsync(build, cancellationToken).ConfigureAwait(false);
        }
        TimeSpan Left() => TimeSpan.FromTicks(Math.Max((wait - Time.GetElapsedTime(started)).Ticks, 1));
        return await ParkAsync(() => build().Option("WAIT"u8, Left()), Left, cancellationToken).ConfigureAwait(false);
    }

    private async Task<RespValue> FetchAsync(Func<Command> build, CancellationToken cancellationToken) =>
        await CallIfSmallAsync(build(), cancellationToken).ConfigureAwait(false) ?? await FetchLargeAsync(build(), cancellationToken).ConfigureAwait(false);

    /// <returns>Null if the value would not suit the shared connection, in which case the command had no effect.</returns>
    private async Task<RespValue?> CallIfSmallAsync(Command command, CancellationToken cancellationToken)
    {
        if (!command.Sizable)
        {
            return await CallAsync(command, cancellationToken).ConfigureAwait(false);
        }
        var unclaimed = command.Unclaimed;
        command.Unclaimed = late => (IsLarge(late) ? null : unclaimed)?.Invoke(late);
        var reply = await CallAsync(command.Option("MAXSIZE"u8, Lanes.MaxShared), cancellationToken).ConfigureAwait(false);
        return IsLarge(reply) ? default(RespValue?) : reply;

        static bool IsLarge(RespValue reply) => reply[0].Is("LARGE"u8);
    }

    private Task<RespValue> FetchLargeAsync(Command command, CancellationToken cancellationToken)
    {
        command.Lane = Lane.Fetching;
        return CallAsync(command, cancellationToken);
    }

    // Each try builds its command anew, so that it asks for no more than what is left of the wait.
    private async Task<RespValue> ParkAsync(Func<Command> build, Func<TimeSpan> wait, CancellationToken cancellationToken)
    {
        static async Task<RespValue> TryOnceAsync((ParkedLines Lines, Func<Command> Build, Func<TimeSpan> Wait) call, CancellationToken cancel)
        {
            using var command = call.Build();
            return await call.Lines.SendAsync(command, call.Wait(), cancel).ConfigureAwait(false);
        }

        using var sample = build();
        return await _telemetry.ObserveAsync(
            sample.Name, () => _resender.SendAsync(sample.Repeatable, (_parked, build, wait), TryOnceAsync, cancellationToken)).ConfigureAwait(false);
    }

    /// <summary>Runs a clean-up whose failure is no one's concern: what it would have freed expires by itself.</summary>
    internal async Task TryAsync(Func<Task> cleanUp)
    {
        try
        {
            await cleanUp().ConfigureAwait(false);
        }
        catch (Exception e) when (e is PenstockException or ObjectDisposedException)
        {
            LogIgnored(Logger, e);
        }
    }

    /// <summary>Starts such a clean-up without waiting for it.</summary>
    internal void Forget(Func<Task> cleanUp) => _ = TryAsync(cleanUp);

    // A tenant may be named like the option, but no number follows it.
    private static bool HasOption(IEnumerable<RespArgument> arguments, string word) =>
        arguments.Zip(arguments.Skip(1)).Any(pair => pair.First.Is(word) && !pair.Second.IsWord);

    private static void CheckRaw(string command, IReadOnlyList<RespArgument> arguments)
    {
        ArgumentException.ThrowIfNullOrEmpty(command);
        ArgumentNullException.ThrowIfNull(arguments);
        if (StatefulCommands.Contains(command))
        {
            throw new ArgumentException($"{command} changes the state of a connection that other calls use.", nameof(command));
        }
    }

    private static Command Raw(string name, IReadOnlyList<RespArgument> arguments, bool repeatable = false, Lane lane = Lane.Shared) =>
        arguments.Aggregate(new Command(name) { Repeatable = repeatable, Lane = lane }, (command, argument) => argument.AddTo(command));

    private static void LogIgnored(ClientLog logger, Exception exception) =>
        logger.Verbose(3, "Ignored", "A call that nobody waits for failed.", [], exception);
}
