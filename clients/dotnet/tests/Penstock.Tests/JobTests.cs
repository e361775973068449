using System.Collections.Concurrent;
using System.Threading.Channels;
using Microsoft.Extensions.Options;

namespace Penstock.Tests;

internal static class JobTests
{
    public static async Task AHostedWorkerGivesEachJobAScopeWhoeverEnqueuedIt()
    {
        var (queue, seen) = (Unique(), new ConcurrentDictionary<string, ThingHandler>());
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.Services.AddSingleton(seen).AddPenstockWorker<Thing, ThingHandler>(queue));
        using var client = Connect();
        using var http = new HttpClient(new SocketsHttpHandler { UseProxy = false });

        await client.EnqueueAsync(queue, new Thing("dotnet"));
        (await http.PostAsJsonAsync($"{Setting("REST")}/v1/queues/{queue}/jobs", new { payload = """{"Name": "rest"}""" })).EnsureSuccessStatusCode();
        await Settles(client, queue, default);
        True(seen["dotnet"] != seen["rest"] && seen.Values.All(handler => handler.Disposed));

        var wrong = await Throws<OptionsValidationException>(() =>
            Site.StartAsync(_ => { }, penstock => penstock.Services.AddSingleton(seen).AddPenstockWorker<Thing, ThingHandler>(queue, o => o.Attempts = 0)));
        Contains("Attempts", wrong.Message);
    }

    public static async Task DelaysAndKeys()
    {
        var queue = Unique();
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        var first = await client.EnqueueAsync(queue, 1, new() { Key = "k", Delay = Hour });
        Equal(first with { IsDuplicate = true }, await client.EnqueueAsync(queue, 2, new() { Key = "k" }));
        await client.EnqueueAsync(queue, 3, new() { At = DateTimeOffset.UtcNow + Hour });
        relay.LoseReply();
        await client.EnqueueAsync(queue, 4, new() { Key = "resent" });

        Equal(new QueueDepth(1, 2, 0, 0), await client.GetQueueDepthAsync(queue));
        True(!first.IsDuplicate && (await client.GetQueueNamesAsync()).Contains(queue));
        await Fails(PenstockError.Invalid, () => client.EnqueueAsync("a b", 1));
    }

    public static async Task FailuresEndAsDeadLettersThatCanBeRequeued()
    {
        var (queue, mended) = (Unique(), false);
        using var client = Connect();
        var flaky = await client.EnqueueAsync(queue, "flaky");
        await client.EnqueueAsync(queue, "hopeless");
        await client.EnqueueAsync(queue, "not JSON"u8.ToArray());
        await using var worker = new Running(stop => client.WorkAsync<string>(
            queue,
            (job, _) => mended ? Task.CompletedTask : throw (job.Value == "flaky" ? new FormatException("\ud800 broke") : new PermanentJobException("no")),
            new() { Backoff = _ => TimeSpan.Zero },
            stop));

        await Settles(client, queue, new(0, 0, 0, 3));
        var dead = (await client.GetDeadLettersAsync(queue)).OrderBy(letter => letter.Attempts).ToList();
        Equal((1, 1, 4, flaky.Id), (dead[0].Attempts, dead[1].Attempts, dead[2].Attempts, dead[2].JobId));
        Contains("broke", dead[2].Reason);

        mended = true;
        Equal(1, await client.RequeueAsync(queue, [dead[2].Id]));
        Equal(2, await client.DiscardAsync(queue, dead.Select(letter => letter.Id)));
        await Settles(client, queue, default);
    }

    public static async Task AStopDrainsAndGivesTheRestBackUncounted()
    {
        var (queue, jobs, finish, time) = (Unique(), Channel.CreateUnbounded<Job<int>>(), Signal(), new ManualTime());
        using var client = Connect(configure: Timeless, time: time);
        using var stop = new CancellationTokenSource();
        await Times(3, i => client.EnqueueAsync(queue, i));
        Task Handle(Job<int> job, CancellationToken cancel)
        {
            jobs.Writer.TryWrite(job);
            return job.Value == 0 ? finish.Task.WaitAsync(cancel) : Task.Delay(Timeout.Infinite, cancel);
        }

        await client.EnqueueAsync(queue, 3);
        var worker = client.WorkAsync<int>(queue, Handle, new() { Concurrency = 3, Lease = Hour }, stop.Token);
        await Eventually(() => Task.FromResult(jobs.Reader.Count == 3));
        await stop.CancelAsync();
        finish.SetResult();
        await Settles(client, queue, new(1, 0, 2, 0));
        await Eventually(() => Task.FromResult(worker.IsCompleted || Tick(time)));
        await worker;

        var left = (await client.ExecuteAsync("JOB.FETCH", [queue, "next", "COUNT", 9])).AsArray();
        True(left.Count == 3 && left.All(job => job[2].AsInt64() == 1));
    }

    public static async Task AHostThatCannotWaitStillGivesJobsBack()
    {
        var (queue, started) = (Unique(), Signal());
        using var client = Connect();
        await client.EnqueueAsync(queue, 1);
        Task Handle(Job<int> job, IServiceProvider services, CancellationToken cancel)
        {
            started.SetResult();
            return Task.Delay(Timeout.Infinite, cancel);
        }

        // A site is stopped with no time to spare.
        await using (await Site.StartAsync(_ => { }, p => p.Services.AddPenstockWorker<int>(queue, Handle, o => (o.Lease, o.Drain) = (Hour, Hour))))
        {
            await started.Task;
        }
        await Settles(client, queue, new(1, 0, 0, 0));
    }

    public static async Task AWorkerOutlastsACutAndRunsNothingTwice()
    {
        var (queue, runs, started, finish) = (Unique(), new Runs(), Signal(), Signal());
        using var relay = new Relay();
        using var cutOff = Connect(relay.Address);
        using var client = Connect();
        await client.EnqueueAsync(queue, 1);
        await using var worker = new Running(stop => cutOff.WorkAsync<int>(queue, (_, _) =>
        {
            runs.Next();
            started.TrySetResult();
            return finish.Task;
        }, stoppingToken: stop));

        await started.Task;
        relay.Cut();
        var before = relay.Connections.Count;
        finish.SetResult();
        await client.EnqueueAsync(queue, 2, new() { Delay = TimeSpan.FromMilliseconds(1) });
        await Eventually(() => Task.FromResult(relay.Connections.Count > before));
        relay.Restore();
        await Settles(client, queue, default);
        Equal(2, runs.Count);
    }

    public static async Task ARestartedWorkerResumesAndTheOldHandlerIsCancelled()
    {
        var (queue, time, started, cancelled, attempt) = (Unique(), new ManualTime(), Signal(), Signal(), 0);
        var options = new WorkerOptions { Name = "kitchen-1", Concurrency = 1, Lease = Hour };
        using var paused = Connect(configure: Timeless, time: time);
        using var client = Connect();
        await client.EnqueueAsync(queue, 1);
        await using var old = new Running(stop => paused.WorkAsync<int>(queue, (_, cancel) =>
        {
            cancel.Register(cancelled.SetResult);
            started.SetResult();
            return cancelled.Task;
        }, options, stop));
        await started.Task;

        await using var restarted = new Running(stop => client.WorkAsync<int>(queue, (job, _) => Task.FromResult(attempt = job.Attempt), options, stop));
        await Settles(client, queue, default);
        Equal(2, attempt);
        time.Advance(Hour / 3);
        await cancelled.Task;
    }

    private static Task Settles(PenstockClient client, string queue, QueueDepth depth) =>
        Eventually(async () => await client.GetQueueDepthAsync(queue) == depth, $"the depth {depth}");

    private sealed class ThingHandler(ConcurrentDictionary<string, ThingHandler> seen) : IJobHandler<Thing>, IDisposable
    {
        public bool Disposed { get; private set; }

        public Task HandleAsync(Job<Thing> job, CancellationToken cancellationToken) => Task.FromResult(seen.TryAdd(job.Value.Name, this));

        public void Dispose() => Disposed = true;
    }

    /// <summary>A worker that is stopped on disposal.</summary>
    private sealed class Running : IAsyncDisposable
    {
        private readonly CancellationTokenSource _stop = new();
        private readonly Task _worker;

        public Running(Func<CancellationToken, Task> work) => _worker = work(_stop.Token);

        public async ValueTask DisposeAsync()
        {
            await _stop.CancelAsync();
            await _worker;
        }
    }
}
