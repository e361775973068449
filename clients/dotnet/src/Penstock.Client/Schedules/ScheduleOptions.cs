namespace Penstock;

/// <summary>Cuts time into windows. Every instance must have the same <see cref="Every"/> and <see cref="Offset"/>.</summary>
public sealed class ScheduleOptions
{
    /// <summary>The length of a window, in whole milliseconds. It is required.</summary>
    public TimeSpan Every { get; set; }

    /// <summary>Windows start this long past each multiple of <see cref="Every"/> since 1970 UTC.</summary>
    public TimeSpan Offset { get; set; }

    /// <summary>How long after a run finishes no other may start. The default is no time.</summary>
    public TimeSpan Hold { get; set; }

    /// <summary>How long a dead runner holds up the next. The default is 30 seconds.</summary>
    public TimeSpan Ttl { get; set; } = LeaseTerms.DefaultTtl;

    internal ScheduleWindow WindowAt(DateTimeOffset time)
    {
        var now = time.ToUnixTimeMilliseconds();
        var start = DateTimeOffset.FromUnixTimeMilliseconds(now - ((now - (Offset.Ticks / TimeSpan.TicksPerMillisecond)) % Command.Milliseconds(Every)));
        return new ScheduleWindow(start, start + Every, 0);
    }

    internal Checks Check() => new Checks()
        .Between(Every, TimeSpan.FromMilliseconds(1), LeaseTerms.Longest)
        .That(Every.Ticks % TimeSpan.TicksPerMillisecond == 0, "Every must be whole milliseconds.")
        .That(Offset >= TimeSpan.Zero && Offset < Every, "Offset must be at least zero and less than Every.")
        .Between(Hold, TimeSpan.Zero, LeaseTerms.Longest)
        .Ttl(Ttl);
}

/// <summary>One period of a schedule.</summary>
/// <param name="Start">Its first moment.</param>
/// <param name="End">The start of the next.</param>
/// <param name="Fence">Greater than that of every earlier run.</param>
public readonly record struct ScheduleWindow(DateTimeOffset Start, DateTimeOffset End, long Fence);
