using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace Penstock.Tests;

/// <summary>Assertions, and what the Go test that starts the runner has set up.</summary>
internal static class Kit
{
    /// <summary>Bounds every wait. It is long because tests share a loaded machine, and a passing test never uses it up.</summary>
    public static readonly TimeSpan Patience = TimeSpan.FromSeconds(25);

    public static readonly TimeSpan Hour = TimeSpan.FromHours(1);

    /// <summary>A server with the policy "api" of 3 an hour, on which the tenant "banned" is blocked.</summary>
    public static string Server => Setting("SERVER");

    public static string Setting(string name) =>
        Environment.GetEnvironmentVariable("PENSTOCK_TEST_" + name) ?? throw new InvalidOperationException("Start the tests with go test.");

    public static string Unique() => Guid.NewGuid().ToString("N");

    public static Limit Daily(string name, long allowance) => Limit.TokenBucket(name, allowance, TimeSpan.FromHours(24));

    public static PenstockClient Connect(string? address = null, Action<PenstockClientOptions>? configure = null, TimeProvider? time = null)
    {
        var options = new PenstockClientOptions();
        Patient(options, address);
        configure?.Invoke(options);
        return new PenstockClient(options, timeProvider: time);
    }

    /// <summary>Lets a slow server take its time, while one that a test has cut off is an outage at once.</summary>
    public static void Patient(PenstockClientOptions options, string? address) =>
        (options.Address, options.ConnectTimeout, options.CommandTimeout, options.ReconnectWait) = (address ?? Server, Patience, Patience, TimeSpan.Zero);

    /// <summary>Keeps a manual clock that leaps from timing out the calls that are under way.</summary>
    public static void Timeless(PenstockClientOptions options) => (options.ConnectTimeout, options.CommandTimeout) = (24 * Hour, 24 * Hour);

    /// <summary>Moves a clock on by a second, for a condition that is not met yet.</summary>
    public static bool Tick(ManualTime time)
    {
        time.Advance(TimeSpan.FromSeconds(1));
        return false;
    }

    public static TaskCompletionSource Signal() => new(TaskCreationOptions.RunContinuationsAsynchronously);

    public static Task<T[]> Times<T>(int count, Func<int, Task<T>> run) => Task.WhenAll(Enumerable.Range(0, count).Select(run));

    public static void True(bool condition, [CallerArgumentExpression(nameof(condition))] string what = "") => Equal(true, condition, what);

    public static void Equal<T>(T want, T got, [CallerArgumentExpression(nameof(got))] string what = "")
    {
        if (!EqualityComparer<T>.Default.Equals(want, got))
        {
            throw new InvalidOperationException($"{what} is <{got}>, want <{want}>");
        }
    }

    public static void Contains(string part, string? text) =>
        True(text?.Contains(part, StringComparison.Ordinal) == true, $"whether <{text}> has <{part}>");

    public static async Task<T> Throws<T>(Func<Task> act)
        where T : Exception
    {
        try
        {
            await act();
        }
        catch (T e)
        {
            return e;
        }
        throw new InvalidOperationException($"got no {typeof(T).Name}");
    }

    public static async Task Fails(PenstockError error, Func<Task> act) => Equal(error, (await Throws<PenstockException>(act)).Error);

    /// <summary>Waits for what the server, or work in the background, does in its own time. An outage counts as not yet.</summary>
    public static async Task Eventually(Func<Task<bool>> done, [CallerArgumentExpression(nameof(done))] string what = "")
    {
        for (var clock = Stopwatch.StartNew(); clock.Elapsed < Patience; await Task.Delay(10))
        {
            try
            {
                if (await done())
                {
                    return;
                }
            }
            catch (PenstockException e) when (e.IsOutage)
            {
            }
        }
        throw new TimeoutException($"never saw {what}");
    }
}

/// <summary>Counts the runs of a handler.</summary>
internal sealed class Runs
{
    private int _count;

    public int Count => _count;

    public int Next() => Interlocked.Increment(ref _count);
}
