namespace Penstock;

/// <summary>The usage of one limit by one subject, counted in this process. Times are milliseconds that never run backwards.</summary>
internal sealed class LocalCounter(Limit limit, double now)
{
    // Nobody knows when a request in flight will end.
    private const double ConcurrencyRetry = 1000;

    // A refill is a fraction, and its rounding must not refuse a caller who waited as long as it was told.
    private const double Slack = 1e-9;

    private double _now = now;
    private double _windowEnd = now;
    private double _used;
    private double _previous; // what a sliding window used in the period before this one

    public Limit Limit { get; set; } = limit;

    public long Capacity => Limit.Burst > 0 ? Limit.Burst : Limit.Allowance;

    public bool IsIdle => _used == 0 && _previous == 0;

    private double Period { get; set; }

    private double InUse => _used + Math.Floor(_previous * (_windowEnd - _now) / Period);

    private double RefillRate => Limit.Allowance / Period;

    public void Advance(double now, DateTimeOffset wallClock)
    {
        var elapsed = now - _now;
        _now = now;
        if (Limit.Calendar is null)
        {
            Period = Command.Milliseconds(Limit.Period);
        }

        if (Limit.Algorithm == LimitAlgorithm.TokenBucket)
        {
            _used = Math.Max(_used - (elapsed * RefillRate), 0);
        }
        else if (Limit.Algorithm != LimitAlgorithm.Concurrency && now >= _windowEnd)
        {
            OpenWindow(wallClock);
        }
    }

    public void Add(long amount) => _used = Math.Max(_used + amount, 0);

    /// <summary>The least time after which the limit has room for the amount.</summary>
    public TimeSpan WaitFor(long amount)
    {
        var excess = InUse + amount - Capacity;
        return Duration(excess <= Slack ? 0 : Limit.Algorithm switch
        {
            LimitAlgorithm.Concurrency => ConcurrencyRetry,
            LimitAlgorithm.TokenBucket => excess / RefillRate,
            LimitAlgorithm.SlidingWindow when _used + amount <= Capacity => Math.Min(excess * Period / _previous, _windowEnd - _now),
            LimitAlgorithm.SlidingWindow => _windowEnd - _now + ((_used + amount - Capacity) * Period / _used),
            _ => _windowEnd - _now,
        });
    }

    public LimitStatus Status(TimeSpan wait) => new(
        Limit.Name,
        Limit.Algorithm,
        Limit.Allowance,
        Duration(Period),
        Limit.Unit ?? "",
        Remaining: (long)Math.Max(Capacity - InUse + Slack, 0),
        RetryAfter: wait,
        Reset: WaitFor(Capacity),
        Exceeded: wait > TimeSpan.Zero);

    private static TimeSpan Duration(double milliseconds) => TimeSpan.FromMilliseconds(Math.Min(Math.Ceiling(milliseconds), 1e14));

    private void OpenWindow(DateTimeOffset wallClock)
    {
        var follows = Limit.Algorithm == LimitAlgorithm.SlidingWindow && _used > 0 && _now < _windowEnd + Period;
        (_previous, _used) = (follows ? _used : 0, 0);
        if (Limit.Calendar is not { } unit)
        {
            _windowEnd = (follows ? _windowEnd : _now) + Period;
            return;
        }

        var zone = string.IsNullOrEmpty(Limit.TimeZone) ? TimeZoneInfo.Utc : TimeZoneInfo.FindSystemTimeZoneById(Limit.TimeZone);
        var today = TimeZoneInfo.ConvertTime(wallClock, zone).Date;
        var (monday, first) = (today.AddDays(-(((int)today.DayOfWeek + 6) % 7)), today.AddDays(1 - today.Day));
        var (start, end) = unit switch
        {
            CalendarPeriod.Day => (today, today.AddDays(1)),
            CalendarPeriod.Week => (monday, monday.AddDays(7)),
            _ => (first, first.AddMonths(1)),
        };
        DateTimeOffset Instant(DateTime midnight) => new(midnight, zone.GetUtcOffset(midnight));
        Period = (Instant(end) - Instant(start)).TotalMilliseconds;
        _windowEnd = _now + (Instant(end) - wallClock).TotalMilliseconds;
    }
}
