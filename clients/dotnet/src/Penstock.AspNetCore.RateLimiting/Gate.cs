namespace Penstock;

/// <summary>What a request is charged in one policy.</summary>
internal readonly record struct GateItem(LimitSubject Subject, Charge Charge, LimitOptions Options);

/// <summary>Asks the server under a deadline, and decides without it in an outage.</summary>
internal sealed class Gate(PenstockClient client)
{
    private static readonly LimitDecision Uncounted = new(LimitOutcome.Allowed, 0, TimeSpan.Zero, TimeSpan.Zero, []);

    private readonly Arrears _arrears = Arrears.Of(client);

    public LimitMemory Memory { get; } = LimitMemory.Of(client);

    /// <summary>Charges at least one item, all or none, in one call that may take the shortest of their timeouts.</summary>
    /// <returns>The decision over all the items, and a verdict for each.</returns>
    /// <exception cref="PenstockException">The server failed in a way that is no outage, or an item's outage mode is to deny.</exception>
    public async Task<(LimitDecision Decision, Verdict[] Verdicts)> CheckAsync(List<GateItem> items, CancellationToken cancellationToken = default)
    {
        var ruling = await DecideAsync(items, cancellationToken);
        foreach (var verdict in ruling.Decision.IsAllowed ? ruling.Verdicts : [])
        {
            verdict.Admit();
        }
        return ruling;
    }

    private async Task<(LimitDecision Decision, Verdict[] Verdicts)> DecideAsync(List<GateItem> items, CancellationToken cancellationToken)
    {
        var (subject, charge, timeout) = (items[0].Subject, items[0].Charge, items[0].Options.Timeout);
        if (items.Count > 1)
        {
            charge = charge with { Also = [.. items.Skip(1).Select(item => new LimitCheck(item.Subject, item.Charge))] };
            timeout = items.Min(item => item.Options.Timeout);
        }
        try
        {
            var asked = Memory.Now;
            var decision = await client.CheckWithinAsync(subject, charge, timeout, cancellationToken);
            return (decision, items.Count == 1 ? [Heard(items[0], decision, asked)] : [.. items.Zip(decision.Parts, (item, part) => Heard(item, part, asked))]);
        }
        catch (PenstockException e) when (e.IsOutage && items.TrueForAll(item => (item.Options.OnOutage != OutageMode.Deny && !Memory.NeedsServer(item.Subject)) || item.Charge.DryRun))
        {
            return Without(items, e);
        }
    }

    private Verdict Heard(GateItem item, LimitDecision decision, long asked)
    {
        Tally? tally = null;
        if (item.Options.OnOutage == OutageMode.Local)
        {
            _arrears.Hurry();
            Memory.Note(item.Subject, decision, asked);
            tally = decision.Permit == 0 ? null : Memory.TallyOf(item.Subject);
            tally?.Hold(decision.Permit);
        }
        else if (decision.Outcome == LimitOutcome.Exempt || decision.Limits.Any(limit => limit.Algorithm == LimitAlgorithm.Balance))
        {
            Memory.Note(item.Subject, decision, asked);
        }
        return new Verdict(decision, item, client, tally, outage: null);
    }

    private (LimitDecision, Verdict[]) Without(List<GateItem> items, PenstockException outage)
    {
        var tallies = items.ConvertAll(item => (Item: item, Tally: item.Options.OnOutage == OutageMode.Local ? TallyOf(item) : null));
        var decided = new Queue<LimitDecision>(Memory.Decide([.. tallies.Where(each => each.Tally is not null).Select(each => (each.Tally!, each.Item.Charge))]));
        Verdict[] verdicts = [.. tallies.Select(each => new Verdict(each.Tally is null ? Uncounted : decided.Dequeue(), each.Item, client, each.Tally, outage))];
        return (verdicts is [var only] ? only.Decision : PolicyRules.Combine(Array.ConvertAll(verdicts, verdict => verdict.Decision)), verdicts);
    }

    // Whoever the server last reported as spent stays refused.
    private Tally TallyOf(GateItem item)
    {
        var (tally, fallback) = (Memory.TallyOf(item.Subject), item.Options.Fallback);
        return fallback.Count > 0 && tally.Peek(item.Charge).IsAllowed ? tally with { Limits = fallback, IsFallback = true } : tally;
    }
}
