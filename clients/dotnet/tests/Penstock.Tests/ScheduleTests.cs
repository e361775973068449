using Microsoft.Extensions.Options;

namespace Penstock.Tests;

internal static class ScheduleTests
{
    // So long that a test all but never straddles two.
    private static readonly TimeSpan Decade = TimeSpan.FromDays(3650);

    public static async Task OneOfManyRunsAWindowEvenIfItFails()
    {
        var (name, runs, options) = (Unique(), new Runs(), new ScheduleOptions { Every = Decade });
        using var client = Connect();
        var ran = await Times(8, _ => client.TryRunWindowAsync(name, options, (_, _) => Task.FromResult(runs.Next())));
        Equal((1, 1), (runs.Count, ran.Count(mine => mine)));

        name = Unique();
        await Throws<FormatException>(() => client.TryRunWindowAsync(name, options, (_, _) => throw new FormatException()));
        True(!await client.TryRunWindowAsync(name, options, (_, _) => Task.CompletedTask));
    }

    public static async Task ALostReplyKeepsTheWindowAndAnOutageIsAnError()
    {
        var options = new ScheduleOptions { Every = Decade };
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        await client.PingAsync();
        relay.LoseReply();
        True(await client.TryRunWindowAsync(Unique(), options, (_, _) => Task.CompletedTask));
        relay.Cut();
        await Fails(PenstockError.Unavailable, () => client.TryRunWindowAsync(Unique(), options, (_, _) => Task.CompletedTask));
    }

    public static async Task AHoldOutlastsTheNextWindow()
    {
        var (name, options) = (Unique(), new ScheduleOptions { Every = TimeSpan.FromMilliseconds(1), Hold = Hour });
        using var client = Connect();
        True(await client.TryRunWindowAsync(name, options, (_, cancel) => Task.Delay(5, cancel)));
        await Throws<TimeoutException>(() => client.TryRunWindowAsync(name, options, (_, _) => Task.CompletedTask));
        True((await client.ExecuteAsync("PTTL", [$"penstock:schedule:{{{name}}}"])).AsDuration() > Hour / 2);
    }

    public static async Task HostsShareTheWindowsAndOutliveAFailedTask()
    {
        var (name, windows, enough) = (Unique(), new List<ScheduleWindow>(), Signal());
        Task Run(ScheduleWindow window, IServiceProvider services, CancellationToken cancel)
        {
            windows.Add(window);
            _ = windows.Count == 5 && enough.TrySetResult();
            throw new FormatException();
        }
        Task<Site> Start(TimeSpan every) => Site.StartAsync(_ => { }, penstock => penstock.Services.AddPenstockSchedule(name, every, Run));

        await using (await Start(TimeSpan.FromMilliseconds(50)))
        await using (await Start(TimeSpan.FromMilliseconds(50)))
        {
            await enough.Task;
        }
        Equal(windows.Count, windows.DistinctBy(window => window.Start).Count());
        True(windows.All(window => window.Start.Millisecond % 50 == 0 && window.Fence > 0));
        Contains("Every must be", (await Throws<OptionsValidationException>(() => Start(TimeSpan.Zero))).Message);
    }

    public static void WindowsStartAtTheOffset()
    {
        var nightly = new ScheduleOptions { Every = 24 * Hour, Offset = 3 * Hour };
        var start = new DateTimeOffset(2030, 1, 31, 3, 0, 0, TimeSpan.Zero);
        Equal(new ScheduleWindow(start, start.AddDays(1), 0), nightly.WindowAt(start));
        Equal(start, nightly.WindowAt(start.AddTicks(-1)).End);
    }
}
