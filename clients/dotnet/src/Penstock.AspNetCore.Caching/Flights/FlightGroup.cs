using System.Collections.Concurrent;

namespace Penstock;

/// <summary>One caller's place in line. A caller that goes on to another key keeps its turn, and with it its deadline.</summary>
internal sealed class Turn
{
    /// <summary>Asks for a load even if the server has a value.</summary>
    public bool Refresh { get; set; }

    /// <summary>The caller has an outdated copy, so it stops waiting once a load has failed and another caller has taken over.</summary>
    public bool HasFallback { get; set; }

    /// <summary>On the group's clock; zero until the caller first joins a flight.</summary>
    public long Arrived { get; set; }

    public long Started { get; set; }
}

/// <summary>What the leader of a flight leaves to its followers.</summary>
/// <param name="Value">The value, if any.</param>
/// <param name="AsOf">It is good for the callers that had arrived by then.</param>
/// <param name="Loaded">When its load began; zero if it was only read.</param>
/// <param name="Failed">Whether the load failed.</param>
internal readonly record struct Landing(byte[]? Value = null, long AsOf = 0, long Loaded = 0, bool Failed = false);

/// <summary>The time for which one caller leads a key.</summary>
internal sealed class Flight() : TaskCompletionSource<Landing>(TaskCreationOptions.RunContinuationsAsynchronously)
{
    private int _relieved;

    public bool HasFollowers { get; set; }

    /// <summary>True for the one follower that is to take over from a failed load.</summary>
    public bool TryRelieve() => Interlocked.Exchange(ref _relieved, 1) == 0;
}

/// <summary>
/// Merges a process's concurrent cache misses on one key (singleflight). One caller leads: it waits on
/// the server or rebuilds the value, while the others wait for it in memory. In an outage that is all the protection there is.
/// </summary>
internal sealed class FlightGroup(PenstockClient client, CacheOptions options, Reporter reporter)
{
    public const string Kind = "cache";

    // The longest single wait on the server, so that one that accepts calls and never answers is noticed early.
    private static readonly TimeSpan WaitStep = TimeSpan.FromSeconds(2);

    private readonly ConcurrentDictionary<string, bool> _refreshing = new();

    // Guards _flights, _clock and Flight.HasFollowers. The clock orders the arrival of callers against the start of loads.
    private readonly Lock _gate = new();
    private readonly Dictionary<string, Flight> _flights = [];
    private long _clock;

    public PenstockClient Client => client;

    public TimeSpan Lock => options.Lock;

    public long Now => Interlocked.Read(ref _clock);

    /// <summary>Reads without claiming or waiting. A server that fails is a miss.</summary>
    public async ValueTask<CacheEntry> PeekAsync(string key, CancellationToken cancellationToken = default) =>
        !cancellationToken.IsCancellationRequested && client.TryGetNear(key, out var value)
            ? new CacheEntry(EntryState.Hit, value, 0)
            : await GetAsync(key, new CacheLookup { Peek = true, Shared = true }, cancellationToken) ?? new CacheEntry(EntryState.Miss, null, 0);

    /// <summary>Gets the value once there is one, or else the claim to load it. With neither, the wait ran out.</summary>
    public async Task<(byte[]? Value, FillClaim? Claim)> AwaitAsync(string key, Turn turn, CancellationToken cancellationToken)
    {
        while (true)
        {
            var (flight, leads) = Join(key, turn);
            if (leads)
            {
                return await LeadAsync(key, flight, turn, cancellationToken);
            }

            Landing landing;
            try
            {
                landing = await flight.Task.WaitAsync(TimeLeft(turn), client.Time, cancellationToken);
            }
            catch (TimeoutException)
            {
                return default;
            }
            if (turn.Arrived <= (turn.Refresh ? landing.Loaded : landing.AsOf))
            {
                return (landing.Value, null);
            }
            if (landing.Failed && !flight.TryRelieve() && turn.HasFallback)
            {
                return default;
            }
        }
    }

    /// <summary>Claims a stale value and hands the claim to <paramref name="load"/>, unless some process is at it already.</summary>
    public async Task RefreshAsync(string key, Func<FillClaim, Task> load)
    {
        // A crowd of readers asks the server once.
        if (!_refreshing.TryAdd(key, true))
        {
            return;
        }
        try
        {
            if (await GetAsync(key, new CacheLookup { Fill = options.Lock }, CancellationToken.None) is { Token: not 0 } entry)
            {
                await using var claim = new FillClaim(this, key, entry, flight: null);
                await load(claim);
            }
        }
        finally
        {
            _refreshing.TryRemove(key, out _);
        }
    }

    /// <summary>Makes a call that must happen even if the caller is gone.</summary>
    /// <returns>The server's answer, or null if it gave none.</returns>
    public async Task<bool?> WriteAsync(Func<CancellationToken, Task<bool>> call)
    {
        try
        {
            return await client.WithinAsync(options.Timeout, call);
        }
        catch (PenstockException e)
        {
            reporter.Report(Kind, "store_error", e);
            return null;
        }
    }

    public Task GiveBackAsync(string key, long token) => token == 0 ? Task.CompletedTask : WriteAsync(ct => client.AbandonFillAsync(key, token, ct));

    public void End(string key, Flight flight, Landing landing)
    {
        Shut(key, flight);
        flight.TrySetResult(landing);
    }

    /// <summary>Ends a flight with a value that the server held at some time after <see cref="Landing.AsOf"/>.</summary>
    /// <remarks>
    /// That is not yet good for later arrivals: (1) the server accepts the fill, and its reply is on the way; (2) someone
    /// invalidates the key; (3) a new caller misses, and joins. So the flight is closed, and the key read once more for all.
    /// </remarks>
    public async Task ShareAsync(string key, Flight flight, Landing landing)
    {
        try
        {
            if (Shut(key, flight) is { } closedAt && closedAt > landing.AsOf && await PeekAsync(key) is { State: not EntryState.Miss } entry)
            {
                landing = landing with { Value = entry.Value, AsOf = closedAt };
            }
        }
        finally
        {
            flight.TrySetResult(landing);
        }
    }

    private async Task<(byte[]? Value, FillClaim? Claim)> LeadAsync(string key, Flight flight, Turn turn, CancellationToken cancellationToken)
    {
        try
        {
            var lookup = new CacheLookup { Fill = options.Lock, Refresh = turn.Refresh };
            do
            {
                var asOf = Now;
                var entry = await GetAsync(key, lookup, cancellationToken) ?? new CacheEntry(EntryState.Fill, null, 0);
                if (entry.State == EntryState.Fill)
                {
                    return (null, new FillClaim(this, key, entry, flight));
                }
                if (entry.State != EntryState.Busy)
                {
                    await GiveBackAsync(key, entry.Token); // a stale value is left to the next reader's refresh
                    await ShareAsync(key, flight, new Landing(entry.Value, asOf));
                    return (entry.Value, null);
                }
                lookup = lookup with { Wait = TimeSpan.FromTicks(Math.Min(TimeLeft(turn).Ticks, WaitStep.Ticks)) };
            }
            while (lookup.Wait > TimeSpan.Zero);
            End(key, flight, default);
            return default;
        }
        catch
        {
            End(key, flight, default);
            throw;
        }
    }

    private (Flight Flight, bool Leads) Join(string key, Turn turn)
    {
        lock (_gate)
        {
            if (turn.Arrived == 0)
            {
                (turn.Arrived, turn.Started) = (Interlocked.Increment(ref _clock), client.Time.GetTimestamp());
            }
            if (_flights.TryGetValue(key, out var flight))
            {
                flight.HasFollowers = true;
                return (flight, false);
            }
            return (_flights[key] = new Flight(), true);
        }
    }

    /// <summary>Closes a flight to newcomers.</summary>
    /// <returns>The time at which it closed, or null if it has no followers.</returns>
    private long? Shut(string key, Flight flight)
    {
        lock (_gate)
        {
            if (_flights.GetValueOrDefault(key) == flight)
            {
                _flights.Remove(key);
            }
            return flight.HasFollowers ? _clock : null;
        }
    }

    private TimeSpan TimeLeft(Turn turn) => TimeSpan.FromTicks(Math.Max((options.Wait - client.Time.GetElapsedTime(turn.Started)).Ticks, 0));

    private async Task<CacheEntry?> GetAsync(string key, CacheLookup lookup, CancellationToken cancellationToken)
    {
        try
        {
            return await client.WithinAsync(lookup.Wait + options.Timeout, ct => client.GetAsync(key, lookup, ct), cancellationToken);
        }
        catch (PenstockException e)
        {
            reporter.Report(Kind, "store_error", e);
            return null;
        }
    }
}
