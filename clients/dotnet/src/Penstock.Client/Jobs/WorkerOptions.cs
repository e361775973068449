namespace Penstock;

/// <summary>How a worker runs the jobs of a queue.</summary>
public sealed class WorkerOptions
{
    /// <summary>
    /// Lets a worker that restarts take its own unfinished jobs first, and at once. No two live workers of a queue may
    /// share one. The default is a random name.
    /// </summary>
    public string? Name { get; set; }

    /// <summary>How many jobs run at once. The default is 10.</summary>
    public int Concurrency { get; set; } = 10;

    /// <summary>How often a job may run before it becomes a dead letter, runs that died with their worker included. The default is 4.</summary>
    public int Attempts { get; set; } = 4;

    /// <summary>Gives the delay after a failed attempt. The default is a second, doubled up to 5 minutes, plus up to a fifth at random.</summary>
    public Func<int, TimeSpan> Backoff { get; set; } = static attempt =>
        TimeSpan.FromSeconds(Math.Min(Math.Pow(2, attempt - 1), 300) * (1 + (Random.Shared.NextDouble() / 5)));

    /// <summary>How long the jobs of a dead worker wait for another. A live one renews its leases. The default is 30 seconds.</summary>
    public TimeSpan Lease { get; set; } = LeaseTerms.DefaultTtl;

    /// <summary>How long a stop lets jobs run. Then they are cancelled and given back, uncounted. The default is 30 seconds.</summary>
    public TimeSpan Drain { get; set; } = TimeSpan.FromSeconds(30);

    internal const string NameRule = "must have 1 to 200 letters, digits and characters of \"._:-\".";

    internal static bool IsName(string? name) =>
        name is { Length: > 0 and <= 200 } && name.All(c => char.IsAsciiLetterOrDigit(c) || c is '.' or '_' or ':' or '-');

    internal static void CheckQueue(string queue)
    {
        if (!IsName(queue))
        {
            throw new ArgumentException($"The name of a queue {NameRule}", nameof(queue));
        }
    }

    internal Checks Check() => new Checks()
        .That(Name is null || IsName(Name), $"Name {NameRule}")
        .That(Concurrency is > 0 and <= 100_000, "Concurrency must be from 1 to 100000.")
        .That(Attempts > 0, "Attempts must be at least 1.")
        .That(Backoff is not null, "Backoff must not be null.")
        .Ttl(Lease)
        .Between(Drain, TimeSpan.Zero, TimeSpan.FromDays(1));
}
