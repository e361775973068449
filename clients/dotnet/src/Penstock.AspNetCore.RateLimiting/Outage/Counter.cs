namespace Penstock;

/// <summary>One allowance. Times are milliseconds.</summary>
/// <param name="Algorithm">The way it counts.</param>
/// <param name="Capacity">The most that may be in use at once.</param>
/// <param name="Refill">What a bucket regains in each period.</param>
/// <param name="Period">For concurrency, the life of a permit.</param>
/// <param name="Elapsed">How much of a calendar period has passed; null for any other.</param>
internal readonly record struct Rule(LimitAlgorithm Algorithm, long Capacity, long Refill, long Period, long? Elapsed = null)
{
    /// <summary>How long a refusal closes the limit.</summary>
    public long Penalty { get; init; }

    public static Rule Of(LimitAlgorithm algorithm, long allowance, long burst, TimeSpan period, TimeSpan penalty) =>
        new(algorithm, burst > 0 ? burst : allowance, Math.Max(allowance, 1), Command.Milliseconds(period)) { Penalty = Command.Milliseconds(penalty) };

    public static Rule Of(Limit limit, DateTimeOffset wallClock)
    {
        var rule = Of(limit.Algorithm, limit.Allowance, limit.Burst, limit.Period, limit.Penalty);
        if (limit.Calendar is not { } unit)
        {
            return rule;
        }
        var zone = string.IsNullOrEmpty(limit.TimeZone) ? TimeZoneInfo.Utc : TimeZoneInfo.FindSystemTimeZoneById(limit.TimeZone);
        var today = TimeZoneInfo.ConvertTime(wallClock, zone).Date;
        var (monday, first) = (today.AddDays(-(((int)today.DayOfWeek + 6) % 7)), today.AddDays(1 - today.Day));
        var (start, end) = unit switch
        {
            CalendarPeriod.Day => (today, today.AddDays(1)),
            CalendarPeriod.Week => (monday, monday.AddDays(7)),
            _ => (first, first.AddMonths(1)),
        };
        long Instant(DateTime midnight) => new DateTimeOffset(midnight, zone.GetUtcOffset(midnight)).ToUnixTimeMilliseconds();
        return rule with { Period = Instant(end) - Instant(start), Elapsed = wallClock.ToUnixTimeMilliseconds() - Instant(start) };
    }
}

/// <summary>The state of one limit, by the server's own integer arithmetic. The default has seen no use.</summary>
internal struct Counter
{
    private const long MaxUsed = 1L << 60;
    private const long Forever = 2 * 36_500 * TimeSpan.MillisecondsPerDay;

    private Rule _rule;
    private long _now;
    private long _start; // of the window; for a bucket, when it was last refilled
    private long _used;
    private long _closed; // when a penalty ends
    private long _previous; // what a sliding window used in the period before
    private long _fraction; // how much of a bucket's next token is back, in parts of the period
    private (long Token, long Until)[]? _permits; // replaced, never changed; the first to expire comes first

    public readonly Rule Rule => _rule;

    /// <summary>How much of the allowance is taken. Debt takes it past the capacity.</summary>
    public readonly long InUse => _rule.Algorithm == LimitAlgorithm.Concurrency ? _permits?.Length ?? 0
        : _previous == 0 ? _used
        : _used + MulDiv(_previous, End - _now, 0, _rule.Period).Quotient;

    /// <summary>How long the counter stays closed.</summary>
    public readonly long PenaltyLeft => Math.Max(_closed - _now, 0);

    private readonly long End => _start + _rule.Period;

    /// <summary>Goes on from a status. All the use of a sliding window counts as that of its current half, which errs on the strict side.</summary>
    public static Counter Resume(in LimitStatus status, long now)
    {
        var rule = Rule.Of(status.Algorithm, status.Allowance, status.Burst, status.Period, status.Penalty);
        var (used, reset, period) = (rule.Capacity - status.Remaining, Command.Milliseconds(status.Reset), rule.Period);
        if (used <= 0 || period <= 0)
        {
            return default;
        }
        var counter = new Counter { _rule = rule, _now = now, _start = now, _used = used };
        if (status.PenaltyLeft > TimeSpan.Zero)
        {
            counter._closed = now + Command.Milliseconds(status.PenaltyLeft);
            if (status.Reset == status.PenaltyLeft)
            {
                counter._used = 0; // the allowance is whole by the time that the penalty ends
                return counter;
            }
        }
        if (rule.Algorithm == LimitAlgorithm.SlidingWindow)
        {
            counter._start = Math.Clamp(now + reset - (2 * period) + ((period - 1) / used), now - period + 1, now);
        }
        else if (rule.Algorithm == LimitAlgorithm.FixedWindow)
        {
            counter._start = Math.Min(now + reset - period, now);
        }
        else if (MulDiv(reset, rule.Refill, period - 1, period) is var (missing, part) && (missing == used || (missing > used && status.Remaining == 0)))
        {
            // The time to refill tells of debt, and of the part of a token that is back.
            (counter._used, counter._fraction) = (missing, period - 1 - part);
        }
        return counter;
    }

    /// <summary>Brings the counter to a time, which the other methods take for granted. Use so far is kept if the rule has changed.</summary>
    public void Advance(Rule rule, long now)
    {
        _closed = Math.Min(_closed, now + rule.Penalty);
        if (_rule.Period == 0 || _rule.Algorithm != rule.Algorithm)
        {
            var carried = _rule.Period == 0 || _rule.Algorithm == LimitAlgorithm.Concurrency ? 0 : At(now).InUse;
            Open(rule, now);
            _used = carried;
            return;
        }
        if (rule.Elapsed is not null && now < End)
        {
            rule = rule with { Period = _rule.Period }; // the server's period, which may follow a billing day
        }
        var ended = rule.Elapsed is not null && now >= End;
        _fraction = MulDiv(_fraction, rule.Period, 0, _rule.Period).Quotient;
        (_rule, _now, _start) = (rule, now, Math.Min(_start, now));

        if (rule.Algorithm == LimitAlgorithm.Concurrency)
        {
            _permits = _permits?.Where(permit => permit.Until > now).ToArray();
        }
        else if (rule.Algorithm == LimitAlgorithm.TokenBucket)
        {
            (var earned, _fraction) = MulDiv(now - _start, rule.Refill, _fraction, rule.Period);
            _start = now;
            Add(-earned);
        }
        else if (rule.Algorithm == LimitAlgorithm.SlidingWindow && now >= End && now < End + rule.Period)
        {
            (_start, _previous, _used) = (End, _used, 0);
        }
        else if (ended || now >= End)
        {
            Open(rule, now);
        }
    }

    /// <summary>The part of the allowance that is in use, and 1 if none is left.</summary>
    public readonly double Fullness(long now) => _rule.Period == 0 ? 0 : _closed > now || _rule.Capacity == 0 ? 1 : Math.Min((double)At(now).InUse / _rule.Capacity, 1);

    /// <summary>The least time after which a cost within the capacity fits, or zero if it fits now.</summary>
    public readonly long Wait(long cost)
    {
        var target = _rule.Capacity - cost;
        return InUse <= target ? 0 : _rule.Algorithm switch
        {
            LimitAlgorithm.SlidingWindow => FadesTo(target) - _now,
            LimitAlgorithm.TokenBucket => Math.Min(MulDiv(_used - target, _rule.Period, _rule.Refill - 1 - _fraction, _rule.Refill).Quotient, Forever),
            LimitAlgorithm.Concurrency => _permits![_permits.Length - target - 1].Until - _now,
            _ => End - _now,
        };
    }

    /// <summary>Charges an amount, whether or not it fits. A negative one gives back no more than is in use.</summary>
    public void Add(long amount)
    {
        _used = Math.Min(_used + amount, MaxUsed);
        if (_used <= 0)
        {
            (_previous, _used, _fraction) = (Math.Max(_previous + _used, 0), 0, 0);
        }
    }

    public void Close() => _closed = _now + _rule.Penalty;

    /// <summary>Takes back an amount that was charged at that time, from the window that it went to.</summary>
    public void Undo(long amount, long charged)
    {
        if (PenaltyLeft > 0 && _closed - _rule.Penalty - charged < _rule.Period)
        {
            _closed = 0; // the limit was full only with this charge
        }
        if (charged >= (_rule.Algorithm == LimitAlgorithm.TokenBucket ? _now - MulDiv(_rule.Capacity, _rule.Period, 0, _rule.Refill).Quotient : _start))
        {
            Add(-amount);
        }
        else if (_rule.Algorithm == LimitAlgorithm.SlidingWindow && charged >= _start - _rule.Period)
        {
            _previous = Math.Max(_previous - amount, 0);
        }
        if (_used == 0 && _previous == 0 && PenaltyLeft == 0 && _rule.Elapsed is null)
        {
            this = default; // the window opens with the first charge that stays
        }
    }

    public void Hold(long token) => _permits = [.. _permits ?? [], (token, _now + _rule.Period)];

    /// <returns>Whether the token had a permit.</returns>
    public bool Release(long token)
    {
        var held = _permits?.Length;
        _permits = _permits?.Where(permit => permit.Token != token).ToArray();
        return _permits?.Length != held;
    }

    private static (long Quotient, long Remainder) MulDiv(long a, long b, long add, long divisor)
    {
        var (quotient, remainder) = Int128.DivRem(((Int128)a * b) + add, divisor);
        return ((long)Int128.Min(quotient, MaxUsed), (long)remainder);
    }

    private readonly Counter At(long now)
    {
        var later = this;
        later.Advance(_rule, now);
        return later;
    }

    private void Open(Rule rule, long now) => this = new Counter { _rule = rule, _now = now, _closed = _closed, _start = now - (rule.Elapsed ?? 0) };

    // If this window alone is too much, it has to become the previous one.
    private readonly long FadesTo(long target)
    {
        var (end, fading, allowed) = _used <= target ? (End, _previous, target - _used) : (End + _rule.Period, _used, target);
        return end - MulDiv(allowed + 1, _rule.Period, -1, fading).Quotient;
    }
}
