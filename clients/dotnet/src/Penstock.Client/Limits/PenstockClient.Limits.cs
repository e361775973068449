namespace Penstock;

public sealed partial class PenstockClient
{
    /// <summary>How long a correction is repeated while the server is out.</summary>
    internal static readonly TimeSpan CorrectionTime = TimeSpan.FromMinutes(10);

    private static readonly Words<LimitAlgorithm> Algorithms = new("fixed_window", "sliding_window", "token_bucket", "concurrency", "balance");
    private static readonly Words<LimitScope> Scopes = new("tenant", "caller", "all", "address");
    private static readonly Words<CalendarPeriod> Calendars = new("day", "week", "month");
    private static readonly Words<LimitOutcome> Outcomes = new("allowed", "exempt", "would_refuse", "refused", "blocked", "not_in_plan", "out_of_credit");

    private readonly ServerClock _serverClock = new();

    /// <summary>Charges every limit of the subject and of <see cref="Charge.Also"/>, or none if one refuses.</summary>
    /// <param name="subject">Whose allowance is meant.</param>
    /// <param name="charge">What the request costs.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public async Task<LimitDecision> CheckAsync(LimitSubject subject, Charge charge = default, CancellationToken cancellationToken = default)
    {
        if (charge.Wait != TimeSpan.Zero)
        {
            return await AwaitTurnAsync(subject, charge, cancellationToken).ConfigureAwait(false);
        }
        using var command = Checking(subject, charge);
        if (cancellationToken.CanBeCanceled)
        {
            command.Unclaimed = unheard => Withdraw(subject, charge, unheard, refund: false);
        }
        return ReadDecision(await SendAsync(command, cancellationToken).ConfigureAwait(false), charge);
    }

    /// <summary>Corrects an earlier charge. It never refuses: usage may pass the limit, as a debt, and never falls below zero.</summary>
    /// <param name="subject">Whose allowance is meant.</param>
    /// <param name="delta">Signed amounts. A cost of zero means none.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public Task AdjustAsync(LimitSubject subject, Charge delta, CancellationToken cancellationToken = default) =>
        CallAsync(Charging("POLICY.ADJUST", subject, delta, check: false), cancellationToken);

    /// <summary>Reads what is left of each limit, and spends nothing.</summary>
    public async Task<PolicyUsage> GetUsageAsync(LimitSubject subject, CancellationToken cancellationToken = default)
    {
        var reply = await CallAsync(About(new Command("POLICY.USAGE") { Repeatable = true }, subject).Add("WITHTERMS"u8).Add("WITHMETER"u8), cancellationToken)
            .ConfigureAwait(false);
        var rows = reply[3].AsArray();
        LimitStatus[] limits = [.. ReadStatuses(rows).Zip(rows, (limit, row) => limit with { Used = row.AsArray()[^2].AsInt64() })];
        return new PolicyUsage(reply[0].AsString(), reply[1].AsInt64() != 0, reply[2].AsInt64() != 0, limits) { Metered = ReadMeterRows(reply[4]) };
    }

    /// <summary>Restarts the life of a <see cref="LimitDecision.Permit"/>.</summary>
    /// <returns>False if the permit has expired.</returns>
    public Task<bool> RenewPermitAsync(LimitSubject subject, long permit, CancellationToken cancellationToken = default) =>
        ConfirmAsync(About(new Command("POLICY.RENEW") { Repeatable = true }, subject).Add("PERMIT"u8).Add(permit), cancellationToken);

    /// <summary>Frees a <see cref="LimitDecision.Permit"/>.</summary>
    /// <returns>False if the permit has expired.</returns>
    public Task<bool> ReleasePermitAsync(LimitSubject subject, long permit, CancellationToken cancellationToken = default) =>
        ConfirmAsync(About(new Command("POLICY.RELEASE"), subject).Add("PERMIT"u8).Add(permit), cancellationToken);

    /// <summary>Makes a check that costs nothing if it is given up: the server skips one that it gets to late, and a late answer is undone.</summary>
    internal async Task<LimitDecision> CheckWithinAsync(LimitSubject subject, Charge charge, TimeSpan timeout, CancellationToken cancellationToken)
    {
        var started = Time.GetTimestamp();
        var settled = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        async Task<RespValue> AskAsync(CancellationToken waiting)
        {
            // To a caller that still waits, "late" means that we misjudged the server's clock.
            while (true)
            {
                using var command = Checking(subject, charge).Option("DEADLINE"u8, _serverClock.Before(timeout - Time.GetElapsedTime(started), Time));
                command.Unclaimed = unheard => Withdraw(subject, charge, unheard, refund: true);
                command.Settled = settled;
                var answer = await TransmitAsync(command, waiting).ConfigureAwait(false);
                _serverClock.Set(answer[IsLate(answer) ? 1 : 9].AsInt64(), Time);
                if (!IsLate(answer))
                {
                    return answer;
                }
            }
        }
        try
        {
            return ReadDecision(await this.WithinAsync(
                timeout, ct => _telemetry.Enabled ? _telemetry.ObserveAsync("POLICY.CHECK", () => AskAsync(ct)) : AskAsync(ct), cancellationToken).ConfigureAwait(false), charge);
        }
        catch (PenstockException e) when (e.MayHaveRun)
        {
            e.Doubt = settled.Task;
            throw;
        }
    }

    private static bool IsLate(RespValue reply) => reply.AsArray().Count == 2;

    // Frees the permits in a reply that nobody waits for any more and, with refund, gives its charges back.
    private void Withdraw(LimitSubject subject, Charge charge, RespValue reply, bool refund)
    {
        if (IsLate(reply))
        {
            return;
        }
        var whole = ReadDecision(reply, charge);
        LimitCheck[] checks = [new(subject, charge), .. charge.Also ?? []];
        foreach (var (check, decision) in checks.Zip(whole.Parts.Count > 0 ? whole.Parts : [whole]))
        {
            var nobody = string.IsNullOrEmpty(check.Subject.Tenant + check.Subject.Caller + check.Subject.Address);
            var whose = nobody ? subject with { Policy = check.Subject.Policy, Limits = check.Subject.Limits } : check.Subject;
            if (decision.Permit != 0)
            {
                Forget(() => ReleasePermitAsync(whose, decision.Permit));
            }

            // The retry of a charge with an ID costs nothing, so it would pass for free after a refund.
            if (refund && string.IsNullOrEmpty(check.Charge.Id) && (decision.WasCharged || (decision.Metered && whole.IsAllowed)))
            {
                var (span, idLife) = decision.Metered || decision.WasPaid ? (MeterTime, MeterIdLife) : (CorrectionTime, CorrectionTime + TimeSpan.FromMinutes(1));
                var delta = check.Charge.Refund(decision) with { MeterOnly = !decision.WasCharged, Id = Guid.NewGuid().ToString("N"), IdTtl = idLife };
                _ = Backlog.RetryAsync(() => AdjustAsync(whose, delta), span);
            }
        }
    }

    private static Command Checking(LimitSubject subject, Charge charge) => Charging("POLICY.CHECK", subject, charge, check: true).Add("WITHTERMS"u8).Add("WITHMETER"u8);

    private static Command Charging(string name, LimitSubject subject, Charge charge, bool check)
    {
        var hasIds = !string.IsNullOrEmpty(charge.Id) && charge.Also?.Any(also => string.IsNullOrEmpty(also.Charge.Id)) != true;
        var command = AddCharge(About(new Command(name) { Repeatable = hasIds }, subject), charge, check);
        foreach (var also in charge.Also ?? [])
        {
            if (also.Charge.Also is { Count: > 0 } || also.Charge.Wait != TimeSpan.Zero)
            {
                throw new ArgumentException("Only the first policy's charge may have Also or Wait.", nameof(charge));
            }
            AddCharge(About(command.Add("AND"u8), also.Subject), also.Charge, check);
        }
        return command;
    }

    private static Command AddCharge(Command command, Charge charge, bool check)
    {
        command.Option("COST"u8, charge.Cost).Option("ID"u8, charge.Id).Option("IDTTL"u8, charge.IdTtl).Flag("DRYRUN"u8, check && charge.DryRun);
        if (charge.Units is not null)
        {
            foreach (var (unit, amount) in charge.Units)
            {
                command.Add("UNIT"u8).Add(unit).Add(amount);
            }
        }
        command.Option("WAIT"u8, charge.Wait).Option("PAUSE"u8, charge.Pause);
        command.Option("AT"u8, charge.At).Flag("METERONLY"u8, charge.MeterOnly).Flag("DOUBTED"u8, charge.Doubted).Option("ADMITTED"u8, charge.Admitted);
        return command.Option("UNDO"u8, charge.Undo).Flag("UNVERIFIED"u8, charge.Unverified).Flag("VERIFIED"u8, charge.Verified);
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
            .Option("PENALTY"u8, limit.Penalty)
            .Flag("DURABLE"u8, limit.Durable)
            .Flag("SHADOW"u8, limit.DryRun);
        if (limit.Per != LimitScope.Tenant)
        {
            command.Add("PER"u8).Add(Scopes[limit.Per]);
        }
    }

    private static LimitDecision ReadDecision(RespValue reply, Charge charge)
    {
        if (charge.Also is not { Count: > 0 })
        {
            return ReadDecision(reply, ReadStatuses(reply[6].AsArray()));
        }
        LimitDecision[] parts = [.. reply[6].AsArray().Select(part => ReadDecision(part, ReadStatuses(part[6].AsArray())))];
        return ReadDecision(reply, [.. parts.SelectMany(part => part.Limits)]) with { Parts = parts };
    }

    private static LimitDecision ReadDecision(RespValue reply, LimitStatus[] limits) =>
        new(Outcomes.Read(reply[0]), reply[1].AsInt64(), reply[2].AsDuration(), reply[3].AsDuration(), limits)
        {
            Permit = reply[4].AsInt64(),
            PermitTtl = reply[5].AsDuration(),
            DryRun = reply[7].AsInt64() != 0,
            Tailored = reply[8].AsInt64() != 0,
            At = reply[9].AsInt64(),
            Metered = reply[10].AsInt64() != 0,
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
                Penalty = row[12].AsDuration(),
                PenaltyLeft = row[13].AsDuration(),
            };
        }
        return limits;
    }
}
