namespace Penstock;

/// <summary>The check of one policy. The standing is <c>Blocked</c>, <c>Exempt</c> or else <c>Allowed</c>.</summary>
internal sealed record Question(Meter[] Meters, Charge Charge, LimitOutcome Standing, bool PolicyDryRun, long Permit)
{
    public bool DryRun => PolicyDryRun || Charge.DryRun;

    public bool Fits => Standing == LimitOutcome.Allowed && Meters.All(meter => !meter.Exceeded || meter.Limit.DryRun);
}

/// <summary>The server's decision over whole policies. Shared test vectors hold the two together.</summary>
internal static class PolicyRules
{
    // The later of two outcomes speaks for both.
    private static readonly LimitOutcome[] Gravity =
        [LimitOutcome.Exempt, LimitOutcome.Allowed, LimitOutcome.WouldRefuse, LimitOutcome.Refused, LimitOutcome.OutOfCredit, LimitOutcome.NotInPlan, LimitOutcome.Blocked];

    /// <summary>Charges the meters of all the questions, or none. A policy in a dry run that has no room goes uncharged, and stops no other.</summary>
    public static LimitDecision[] Decide(Question[] questions)
    {
        Array.ForEach(questions, Ask);
        var passes = questions.All(question => question.Fits || question.Standing == LimitOutcome.Exempt || question.DryRun);
        return Array.ConvertAll(questions, question => Answer(question, passes));
    }

    /// <summary>Makes the decision over several policies.</summary>
    public static LimitDecision Combine(LimitDecision[] parts) =>
        Summarize(Gravity[parts.Max(part => Array.IndexOf(Gravity, part.Outcome))], [.. parts.SelectMany(part => part.Limits)]) with { Parts = parts };

    /// <summary>Corrects the meters by signed amounts.</summary>
    public static void Adjust(Meter[] meters, Charge delta)
    {
        foreach (var meter in meters.Where(meter => !meter.IsConcurrent && !meter.IsAloof))
        {
            var amount = meter.AmountOf(delta);
            if (delta.Undo != 0 && amount < 0)
            {
                meter.Undo(-amount, delta.Undo);
            }
            else if (amount > 0 || meter.Counter.InUse > 0) // a refund of nothing must not open a window
            {
                meter.Add(amount);
            }
        }
    }

    /// <summary>Of at least one limit, gets the one that says most about what may still be sent.</summary>
    public static LimitStatus Tightest(IEnumerable<LimitStatus> limits) =>
        limits.MinBy(limit => (limit.DryRun, !limit.Exceeded, !Excludes(limit), limit is not { Exceeded: true, Algorithm: LimitAlgorithm.Balance }, -limit.RetryAfter, limit.Remaining, -limit.Reset));

    /// <summary>Gets the tightest limit that refused or would have, if any did.</summary>
    public static string? Refuser(LimitDecision decision) =>
        decision.Outcome != LimitOutcome.Allowed && decision.Limits.Any(limit => limit.Exceeded) ? Tightest(decision.Limits.Where(limit => limit.Exceeded)).Name : null;

    private static bool Excludes(LimitStatus limit) => limit is { Exceeded: true, Allowance: 0, Algorithm: not LimitAlgorithm.Balance };

    private static void Ask(Question question)
    {
        var charge = question.Charge;
        if (charge.Cost is < 0 or > LimitOptions.MaxCount || charge.Units?.Values.Any(n => n is < 0 or > LimitOptions.MaxCount) == true)
        {
            throw new PenstockException(PenstockError.Invalid, "The cost and each unit must be from 0 to 2^53.");
        }
        if (question.Standing != LimitOutcome.Allowed)
        {
            return;
        }
        long Need(Meter meter) => meter.IsConcurrent ? 1 : Math.Max(meter.AmountOf(charge), 1);
        Array.ForEach(question.Meters, meter => meter.Ask(Need(meter)));

        // An error would turn the request away, which a dry run never does.
        var tooSmall = Array.FindAll(question.Meters, meter => !meter.Limit.DryRun && Need(meter) > meter.Counter.Rule.Capacity);
        if (tooSmall.Length > 0 && !question.DryRun && tooSmall.All(meter => meter.Limit.Allowance > 0))
        {
            throw new PenstockException(PenstockError.Invalid, $"The cost is more than limit \"{tooSmall[0].Limit.Name}\" could ever admit.");
        }
    }

    private static LimitDecision Answer(Question question, bool passes)
    {
        if (question.Standing != LimitOutcome.Allowed)
        {
            var standing = question.Standing == LimitOutcome.Blocked && question.DryRun ? LimitOutcome.WouldRefuse : question.Standing;
            return Summarize(standing, []) with { DryRun = question.PolicyDryRun };
        }
        var permitTtl = passes && question.Fits ? ChargeAll(question) : null;
        foreach (var meter in question.Meters)
        {
            // Nobody should be told that a dry run refused, and its penalty would hold for the checks that are enforced.
            meter.Exceeded &= passes || !(meter.Limit.DryRun || question.DryRun);
            if (!question.DryRun)
            {
                meter.Penalize();
            }
        }
        var outcome = !passes ? LimitOutcome.Refused : question.Meters.Any(meter => meter.Exceeded) ? LimitOutcome.WouldRefuse : LimitOutcome.Allowed;
        return Summarize(outcome, Array.ConvertAll(question.Meters, meter => meter.Status)) with
        {
            DryRun = question.PolicyDryRun,
            Permit = permitTtl is null ? 0 : question.Permit,
            PermitTtl = permitTtl ?? TimeSpan.Zero,
        };
    }

    /// <returns>The life of the permit, if the request holds one.</returns>
    private static TimeSpan? ChargeAll(Question question)
    {
        var charge = question.Charge with { Cost = Math.Max(question.Charge.Cost, 1) };
        TimeSpan? permitTtl = null;
        foreach (var meter in question.Meters.Where(meter => !meter.Exceeded && !meter.IsAloof))
        {
            if (meter.IsConcurrent)
            {
                meter.Hold(question.Permit);
                permitTtl = permitTtl < meter.Limit.Period ? permitTtl : meter.Limit.Period;
            }
            else
            {
                meter.Add(meter.AmountOf(charge));
            }
        }
        return permitTtl;
    }

    private static LimitDecision Summarize(LimitOutcome outcome, LimitStatus[] limits)
    {
        var tightest = limits.Length > 0 ? Tightest(limits) : default;
        outcome = outcome == LimitOutcome.Refused && Excludes(tightest) ? LimitOutcome.NotInPlan : outcome;
        return new(outcome, tightest.Remaining, outcome == LimitOutcome.Refused ? tightest.RetryAfter : TimeSpan.Zero, tightest.Reset, limits);
    }
}
