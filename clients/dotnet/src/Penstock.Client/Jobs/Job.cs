namespace Penstock;

/// <summary>One delivery of a job. A job runs at least once, so its handler must be safe to repeat.</summary>
/// <param name="Id">The same for every attempt.</param>
/// <param name="Attempt">1 for the first run. More means that an earlier one may have taken effect.</param>
/// <param name="Value">What was enqueued.</param>
public sealed record Job<T>(string Id, int Attempt, T Value);

/// <summary>When a job is due, and what makes another its duplicate. The default is a job that is due now.</summary>
public readonly record struct EnqueueOptions
{
    /// <summary>Makes the job due after this long, and never earlier.</summary>
    public TimeSpan Delay { get; init; }

    /// <summary>Makes the job due at a time, by the server's clock, in place of a delay.</summary>
    public DateTimeOffset? At { get; init; }

    /// <summary>Later jobs with this key are duplicates, even once this one has finished. It makes enqueueing safe to repeat.</summary>
    public string? Key { get; init; }

    /// <summary>How long after the due time the key is remembered. Zero means a day.</summary>
    public TimeSpan Keep { get; init; }
}

/// <summary>What became of a job that was enqueued.</summary>
/// <param name="Id">Its ID, or for a duplicate that of the first job with its key.</param>
/// <param name="IsDuplicate">Whether the key was known, so that nothing was added.</param>
public readonly record struct EnqueueResult(string Id, bool IsDuplicate);

/// <summary>How many jobs a queue has.</summary>
/// <param name="Ready">Due, and waiting for a worker.</param>
/// <param name="Delayed">Not due yet, retries included.</param>
/// <param name="Running">Held by a worker.</param>
/// <param name="Dead">Dead letters.</param>
public readonly record struct QueueDepth(long Ready, long Delayed, long Running, long Dead);

/// <summary>A job that has failed for good.</summary>
/// <param name="Id">Names it for paging, requeueing and discarding.</param>
/// <param name="JobId">The job's ID.</param>
/// <param name="Attempts">How often it ran.</param>
/// <param name="Died">When it was given up.</param>
/// <param name="Reason">Why its last attempt failed.</param>
/// <param name="Payload">What was enqueued, as it travelled.</param>
public sealed record DeadLetter(string Id, string JobId, int Attempts, DateTimeOffset Died, string Reason, ReadOnlyMemory<byte> Payload);

/// <summary>Thrown by a handler to make its job a dead letter at once, without retries.</summary>
/// <param name="message">Why the job can never succeed.</param>
/// <param name="innerException">The fault underneath, if any.</param>
public sealed class PermanentJobException(string message, Exception? innerException = null) : Exception(message, innerException);
