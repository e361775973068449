namespace Penstock;

public sealed partial class PenstockClient
{
    /// <summary>How long a correction is repeated while the server is out.</summary>
    internal static readonly TimeSpan CorrectionTime = TimeSpan.FromMinutes(10);

    private static readonly Words<LimitAlgorithm> Algorithms = new("fixed_window", "sliding_window", "token_bucket", "concurrency");
    private static readonly Words<LimitScope> Scopes = new("tenant", "caller", "all");
    private static readonly Words<CalendarPeriod> Calendars = new("day", "week", "month");
    private static readonly Words<LimitOutcome> Outcomes = new("allowed", "exempt", "would_refuse", "refused", "blocked");

    private readonly ServerClock _serverClock = new();

    /// <summary>Charges every limit of the subject, or none if one refuses.</summary>
    /// <param name="subject">Whose allowance is meant.</param>
    /// <param name="charge">What the request costs.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public async Task<LimitDecision> CheckAsync(LimitSubject subject, Charge charge = default, CancellationToken cancellationToken = default)
    {
        using var command = Checking(subject, charge);
        if (cancellationToken.CanBeCanceled)
        {
            command.Unclaimed = ReleaseUnclaimedPermit(subject);
        }
        return ReadDecision(await SendAsync(command, cancellationToken).ConfigureAwait(false));
    }

    /// <summary>Corrects an earlier charge. It never refuses: usage may pass the limit, as a debt, and never falls below zero.</summary>
    /// <param name="subject">Whose allowance is meant.</param>
    /// <param name="delta">Signed amounts. A cost of zero means none.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public Task AdjustAsync(LimitSubject subject, Charge delta, CancellationToken cancellationToken = default) =>
        CallAsync(Charging("POLICY.ADJUST", subject, delta), cancellationToken);

    /// <summary>Reads what is left of each limit, and spends nothing.</summary>
    public async Task<PolicyUsage> GetUsageAsync(LimitSubject subject, CancellationToken cancellationToken = default)
    {
        var reply = await CallAsync(About(new Command("POLICY.USAGE") { Repeatable = true }, subject).Add("WITHTERMS"u8), cancellationToken)
            .ConfigureAwait(false);
        return new PolicyUsage(reply[0].AsString(), reply[1].AsInt64() != 0, reply[2].AsInt64() != 0, ReadStatuses(reply[3].AsArray()));
    }

    /// <summary>Restarts the life of a <see cref="LimitDecision.Permit"/>.</summary>
    /// <returns>False if the permit has expired.</returns>
    public Task<bool> RenewPermitAsync(LimitSubject subject, long permit, CancellationToken cancellationToken = default) =>
        ConfirmAsync(About(new Command("POLICY.RENEW") { Repeatable = true }, subject).Add("PERMIT"u8).Add(permit), cancellationToken);

    /// <summary>Frees a <see cref="LimitDecision.Permit"/>.</summary>
    /// <returns>False if the permit has expired.</returns>
    public Task<bool> ReleasePermitAsync(LimitSubject subject, long permit, CancellationToken cancellationToken = default) =>
        ConfirmAsync(About(new Command("POLICY.RELEASE"), subject).Add("PERMIT"u8).Add(permit), cancellationToken);

    /// <summary>Gives a correction an ID if it has none, so that a try whose reply is lost does not count again.</summary>
    internal static Charge Repeatable(Charge delta) =>
        string.IsNullOrEmpty(delta.Id) ? delta with { Id = Guid.NewGuid().ToString("N"), IdTtl = CorrectionTime + TimeSpan.FromMinutes(1) } : delta;

    /// <summary>Makes a check that costs nothing if it is given up: the server skips one that it gets to late, and a late answer is undone.</summary>
    internal async Task<LimitDecision> CheckWithinAsync(LimitSubject subject, Charge charge, TimeSpan timeout, CancellationToken cancellationToken)
    {
        var started = Time.GetTimestamp();
        async Task<RespValue> AskAsync(CancellationToken waiting)
        {
            // To a caller that still waits, "late" means that we misjudged the server's clock.
            while (true)
            {
                using var command = Checking(subject, charge).Option("DEADLINE"u8, _serverClock.Before(timeout - Time.GetElapsedTime(started), Time));
                command.Unclaimed = unheard => Undo(subject, charge, unheard);
                var answer = await TransmitAsync(command, waiting).ConfigureAwait(false);
                _serverClock.Set(answer.AsArray()[^1].AsInt64(), Time);
                if (!IsLate(answer))
                {
                    return answer;
                }
            }
        }
        return ReadDecision(await this.WithinAsync(
            timeout, ct => _telemetry.Enabled ? _telemetry.ObserveAsync("POLICY.CHECK", () => AskAsync(ct)) : AskAsync(ct), cancellationToken).ConfigureAwait(false));
    }

    private static bool IsLate(RespValue reply) => reply.AsArray().Count == 2;

    private void Undo(LimitSubject subject, Charge charge, RespValue reply)
    {
        if (IsLate(reply))
        {
            return;
        }
        ReleaseUnclaimedPermit(subject)(reply);

        // The retry of a charge with an ID costs nothing, so it would pass for free after a refund.
        if (string.IsNullOrEmpty(charge.Id) && ReadDecision(reply).WasCharged)
        {
            var refund = Repeatable(new Charge(-Math.Max(charge.Cost, 1)) { Units = charge.Units?.ToDictionary(unit => unit.Key, unit => -unit.Value) });
            _ = Backlog.RetryAsync(() => AdjustAsync(subject, refund), CorrectionTime);
        }
    }

    private Action<RespValue> ReleaseUnclaimedPermit(LimitSubject subject) => reply =>
    {
        if (reply[4].AsInt64() is not 0 and var permit)
        {
            Forget(() => ReleasePermitAsync(subject, permit));
        }
    };

    private static Command Checking(LimitSubject subject, Charge charge) =>
        Charging("POLICY.CHECK", subject, charge).Flag("DRYRUN"u8, charge.DryRun).Add("WITHTERMS"u8);

    private static Command Charging(string name, LimitSubject subject, Charge charge)
    {
        var command = About(new Command(name) { Repeatable = !string.IsNullOrEmpty(charge.Id) }, subject)
            .Option("COST"u8, charge.Cost)
            .Option("ID"u8, charge.Id)
            .Option("IDTTL"u8, charge.IdTtl);
        if (charge.Units is not null)
        {
            foreach (var (unit, amount) in charge.Units)
            {
                command.Add("UNIT"u8).Add(unit).Add(amount);
            }
        }
        return command;
    }

    private static Command About(Command command, LimitSubject subject)
    {
        ArgumentException.ThrowIfNullOrEmpty(subject.Policy);
        command.Add(subject.Policy).Option("TENANT"u8, subject.Tenant).Option("CALLER"u8, subject.Caller).Option("ADDRESS"u8, subject.Address);
        for (var i = 0; i < subject.Limits?.Count; i++)
        {
            AddLimit(command, subject.Limits[i]);
        }
        return command;
    }

    private static void AddLimit(Command command, Limit limit)
    {
        command.Add("LIMIT"u8).Add(limit.Name).Add(Algorithms[limit.Algorithm]).Add(limit.Allowance);
        (limit.Calendar is { } calendar ? command.Add(Calendars[calendar]) : command.Add(limit.Period))
            .Option("BURST"u8, limit.Burst)
            .Option("COUNTS"u8, limit.Unit)
            .Option("ZONE"u8, limit.TimeZone)
            .Flag("DURABLE"u8, limit.Durable)
            .Flag("SHADOW"u8, limit.DryRun);
        if (limit.Per != LimitScope.Tenant)
        {
            command.Add("PER"u8).Add(Scopes[limit.Per]);
        }
    }

    private static LimitDecision ReadDecision(RespValue reply) =>
        new(Outcomes.Read(reply[0]), reply[1].AsInt64(), reply[2].AsDuration(), reply[3].AsDuration(), ReadStatuses(reply[6].AsArray()))
        {
            Permit = reply[4].AsInt64(),
            PermitTtl = reply[5].AsDuration(),
            DryRun = reply[7].AsInt64() != 0,
            Tailored = reply[8].AsInt64() != 0,
        };

    private static LimitStatus[] ReadStatuses(IReadOnlyList<RespValue> rows)
    {
        var limits = new LimitStatus[rows.Count];
        for (var i = 0; i < limits.Length; i++)
        {
            var row = rows[i];
            limits[i] = new LimitStatus(
                Name: row[0].AsString(),
                Algorithm: Algorithms.Read(row[1]),
                Allowance: row[2].AsInt64(),
                Period: row[3].AsDuration(),
                Unit: row[4].AsString(),
                Remaining: row[5].AsInt64(),
                RetryAfter: row[6].AsDuration(),
                Reset: row[7].AsDuration(),
                Exceeded: row[8].AsInt64() != 0)
            {
                Burst = row[9].AsInt64(),
                Per = Scopes.Read(row[10]),
                DryRun = row[11].AsInt64() != 0,
            };
        }
        return limits;
    }
}
