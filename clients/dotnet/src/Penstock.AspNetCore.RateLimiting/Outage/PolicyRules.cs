namespace Penstock;

/// <summary>The server's decision over a whole policy. Shared test vectors hold the two together.</summary>
internal static class PolicyRules
{
    /// <summary>Charges all the meters or none. The standing is <c>Blocked</c>, <c>Exempt</c> or else <c>Allowed</c>.</summary>
    public static LimitDecision Decide(Meter[] meters, Charge charge, LimitOutcome standing, bool policyDryRun, long permit)
    {
        if (charge.Cost is < 0 or > LimitOptions.MaxCount || charge.Units?.Values.Any(n => n is < 0 or > LimitOptions.MaxCount) == true)
        {
            throw new PenstockException(PenstockError.Invalid, "The cost and each unit must be from 0 to 2^53.");
        }
        var dryRun = policyDryRun || charge.DryRun;
        if (standing != LimitOutcome.Allowed || meters.Length == 0)
        {
            var outcome = standing == LimitOutcome.Blocked && dryRun ? LimitOutcome.WouldRefuse : standing;
            return new(outcome, 0, TimeSpan.Zero, TimeSpan.Zero, []) { DryRun = policyDryRun };
        }

        charge = charge with { Cost = Math.Max(charge.Cost, 1) };
        Array.ForEach(meters, meter => Ask(meter, charge, dryRun));
        var fits = meters.All(meter => !meter.Exceeded || meter.Limit.DryRun);
        TimeSpan? permitTtl = null;
        foreach (var meter in meters.Where(meter => fits && !meter.Exceeded))
        {
            if (meter.IsConcurrent)
            {
                meter.Hold(permit);
                permitTtl = permitTtl < meter.Limit.Period ? permitTtl : meter.Limit.Period;
            }
            else
            {
                meter.Add(meter.AmountOf(charge));
            }
        }
        return Describe(meters, refused: !fits && !dryRun) with
        {
            DryRun = policyDryRun,
            Permit = permitTtl is null ? 0 : permit,
            PermitTtl = permitTtl ?? TimeSpan.Zero,
        };
    }

    /// <summary>Corrects the meters by signed amounts. A refund of nothing must not open a window.</summary>
    public static void Adjust(Meter[] meters, Charge delta)
    {
        foreach (var meter in meters.Where(meter => !meter.IsConcurrent && (meter.AmountOf(delta) > 0 || meter.Counter.InUse > 0)))
        {
            meter.Add(meter.AmountOf(delta));
        }
    }

    /// <summary>Of at least one limit, gets the one that says most about what may still be sent.</summary>
    public static LimitStatus Tightest(IEnumerable<LimitStatus> limits) =>
        limits.MinBy(limit => (limit.DryRun, !limit.Exceeded, -limit.RetryAfter, limit.Remaining, -limit.Reset));

    /// <summary>Gets the tightest limit that refused or would have, if any did.</summary>
    public static string? Refuser(LimitDecision decision) =>
        decision.Outcome is LimitOutcome.Refused or LimitOutcome.WouldRefuse && decision.Limits.Count > 0
            ? Tightest(decision.Limits.Where(limit => limit.Exceeded)).Name
            : null;

    private static void Ask(Meter meter, Charge charge, bool dryRun)
    {
        var amount = meter.IsConcurrent ? 1 : meter.AmountOf(charge);
        if (amount <= meter.Counter.Rule.Capacity)
        {
            meter.Ask(Math.Max(amount, 1));
        }
        else if (dryRun || meter.Limit.DryRun)
        {
            meter.Exceeded = true; // an error would turn the request away, which a dry run never does
        }
        else
        {
            throw new PenstockException(PenstockError.Invalid, $"The cost is more than limit \"{meter.Limit.Name}\" could ever admit.");
        }
    }

    private static LimitDecision Describe(Meter[] meters, bool refused)
    {
        foreach (var meter in meters.Where(meter => refused && meter.Limit.DryRun))
        {
            meter.Exceeded = false; // nobody should be told that this one refused
        }
        var limits = Array.ConvertAll(meters, meter => meter.Status);
        var tightest = Tightest(limits);
        var outcome = refused ? LimitOutcome.Refused : meters.Any(meter => meter.Exceeded) ? LimitOutcome.WouldRefuse : LimitOutcome.Allowed;
        return new(outcome, tightest.Remaining, refused ? tightest.RetryAfter : TimeSpan.Zero, tightest.Reset, limits);
    }
}
