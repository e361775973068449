namespace Penstock;

public sealed partial class PenstockClient
{
    /// <summary>Adds a job to a queue. After an outage it may or may not be there, unless it has a key and is sent again.</summary>
    /// <param name="queue">1 to 200 letters, digits and characters of <c>._:-</c>.</param>
    /// <param name="value">Up to 4 MiB of JSON. A <c>byte[]</c> is sent as it is.</param>
    /// <param name="options">When the job is due, and its deduplication key.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public async Task<EnqueueResult> EnqueueAsync<T>(
        string queue, T value, EnqueueOptions options = default, CancellationToken cancellationToken = default)
    {
        var command = new Command("JOB.ADD") { Repeatable = !string.IsNullOrEmpty(options.Key) }.Add(queue).Add(Payload.Write(value))
            .Option("DELAY"u8, options.Delay).Option("AT"u8, options.At).Option("KEY"u8, options.Key).Option("KEEP"u8, options.Keep);
        var reply = await CallAsync(command, cancellationToken).ConfigureAwait(false);
        return new EnqueueResult(reply[0].AsString(), reply[1].AsInt64() == 1);
    }

    /// <summary>Runs the jobs of a queue until it is stopped. It outlasts outages, and throws only if the server refuses it.</summary>
    /// <param name="queue">The queue's name.</param>
    /// <param name="handler">
    /// Finishes a job by returning, and fails it by throwing. Its token is cancelled if another worker has taken the job
    /// over, or a stop has waited for <see cref="WorkerOptions.Drain"/>.
    /// </param>
    /// <param name="options">Concurrency, retries and the like.</param>
    /// <param name="stoppingToken">Starts a graceful stop, after which the call returns normally.</param>
    public Task WorkAsync<T>(
        string queue, Func<Job<T>, CancellationToken, Task> handler, WorkerOptions? options = null, CancellationToken stoppingToken = default) =>
        WorkAsync(queue, handler, options ?? new WorkerOptions(), stoppingToken, CancellationToken.None);

    /// <summary>Lists the queues, sorted by name.</summary>
    public async Task<IReadOnlyList<string>> GetQueueNamesAsync(CancellationToken cancellationToken = default)
    {
        var reply = await CallAsync(new Command("JOB.QUEUES") { Repeatable = true }, cancellationToken).ConfigureAwait(false);
        return [.. reply.AsArray().Select(name => name.AsString())];
    }

    /// <summary>Counts the jobs of a queue.</summary>
    public async Task<QueueDepth> GetQueueDepthAsync(string queue, CancellationToken cancellationToken = default)
    {
        var reply = await CallAsync(new Command("JOB.DEPTH") { Repeatable = true }.Add(queue), cancellationToken).ConfigureAwait(false);
        return new QueueDepth(reply[0].AsInt64(), reply[1].AsInt64(), reply[2].AsInt64(), reply[3].AsInt64());
    }

    /// <summary>Gets a page of dead letters, oldest first. A page may be short, so go on until an empty one.</summary>
    /// <param name="queue">The queue's name.</param>
    /// <param name="after">The last letter of the page before.</param>
    /// <param name="count">At most so many, up to 1000.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public async Task<IReadOnlyList<DeadLetter>> GetDeadLettersAsync(
        string queue, string? after = null, int count = 100, CancellationToken cancellationToken = default)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(count);
        var command = new Command("JOB.DEAD") { Repeatable = true, Lane = Lane.Fetching }.Add(queue).Option("AFTER"u8, after).Option("COUNT"u8, count);
        var reply = await CallAsync(command, cancellationToken).ConfigureAwait(false);
        return [.. reply.AsArray().Select(ReadDeadLetter)];
    }

    /// <summary>Makes dead letters jobs again. Each keeps its ID and starts at attempt 1.</summary>
    /// <returns>How many were found.</returns>
    public Task<int> RequeueAsync(string queue, IEnumerable<string> letters, CancellationToken cancellationToken = default) =>
        CountLettersAsync("JOB.REQUEUE", queue, letters, cancellationToken);

    /// <summary>Deletes dead letters.</summary>
    /// <returns>How many were found.</returns>
    public Task<int> DiscardAsync(string queue, IEnumerable<string> letters, CancellationToken cancellationToken = default) =>
        CountLettersAsync("JOB.DISCARD", queue, letters, cancellationToken);

    /// <summary>Runs a worker whose drain is cut short by <paramref name="hurry"/>.</summary>
    internal async Task WorkAsync<T>(
        string queue, Func<Job<T>, CancellationToken, Task> handler, WorkerOptions options, CancellationToken stop, CancellationToken hurry)
    {
        WorkerOptions.CheckQueue(queue);
        ArgumentNullException.ThrowIfNull(handler);
        options.Check().ThrowIfFailed(nameof(options));
        using var worker = new Worker(this, queue, options, (job, cancel) => handler(job.As<T>(), cancel));
        await worker.RunAsync(stop, hurry).ConfigureAwait(false);
    }

    private async Task<int> CountLettersAsync(string name, string queue, IEnumerable<string> letters, CancellationToken cancellationToken)
    {
        var found = 0;
        foreach (var batch in letters.Chunk(Worker.MaxBatch))
        {
            found += (int)(await CallAsync(new Command(name).Add(queue).AddAll(batch), cancellationToken).ConfigureAwait(false)).AsInt64();
        }
        return found;
    }

    private static DeadLetter ReadDeadLetter(RespValue row) => new(
        row[0].AsString(),
        row[1].AsString(),
        (int)row[2].AsInt64(),
        DateTimeOffset.FromUnixTimeMilliseconds(row[3].AsInt64()),
        row[4].AsString(),
        row[5].AsBytes());
}
