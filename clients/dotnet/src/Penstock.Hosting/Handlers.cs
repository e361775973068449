namespace Penstock;

/// <summary>Runs the jobs of a queue. One is resolved for each job, in a scope of its own.</summary>
/// <typeparam name="T">What is enqueued.</typeparam>
public interface IJobHandler<T>
{
    /// <summary>Finishes the job by returning, or fails it by throwing. It must be safe to repeat.</summary>
    /// <param name="job">The job.</param>
    /// <param name="cancellationToken">Cancelled if another worker has taken the job over, or a stop can wait no longer.</param>
    Task HandleAsync(Job<T> job, CancellationToken cancellationToken);
}

/// <summary>Runs in one instance for each window of a schedule. One is resolved for each run, in a scope of its own.</summary>
public interface IScheduledTask
{
    /// <summary>Does the window's work. If it throws, that is logged and the window is not run again.</summary>
    /// <param name="window">The window.</param>
    /// <param name="cancellationToken">Cancelled when the host stops, and before the run's lock can expire.</param>
    Task RunAsync(ScheduleWindow window, CancellationToken cancellationToken);
}

/// <summary>Runs in the one instance that is elected. One is resolved for each term, in a scope of its own.</summary>
public interface ILeader
{
    /// <summary>Leads until it is cancelled. By returning earlier it resigns, and by throwing it fails as a background service does.</summary>
    /// <param name="fence">Greater than that of every earlier term.</param>
    /// <param name="cancellationToken">Cancelled when the host stops, and before the leader's lock can expire.</param>
    Task LeadAsync(long fence, CancellationToken cancellationToken);
}
