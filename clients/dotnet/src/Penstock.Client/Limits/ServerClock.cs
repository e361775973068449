namespace Penstock;

/// <summary>Puts a deadline in the server's terms, whatever the two wall clocks show. It errs on the early side, which costs only a second try.</summary>
internal sealed class ServerClock
{
    private volatile Reading? _latest;

    public void Set(long millis, TimeProvider time) => _latest = new Reading(millis, time.GetTimestamp());

    /// <summary>The server's time shortly before <paramref name="left"/> is up. Until the server has told its time, that is long past.</summary>
    public long Before(TimeSpan left, TimeProvider time)
    {
        if (_latest is not { } reading)
        {
            return 1;
        }
        var since = time.GetElapsedTime(reading.Received) + left;
        var (drift, answer) = (since / 1000, left / 10);
        return Math.Max(reading.Millis + (long)(since - drift - answer).TotalMilliseconds, 1);
    }

    private sealed record Reading(long Millis, long Received);
}
