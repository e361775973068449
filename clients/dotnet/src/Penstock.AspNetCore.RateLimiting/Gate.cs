namespace Penstock;

/// <summary>Asks the server under a deadline, and decides without it in an outage.</summary>
internal sealed class Gate(PenstockClient client)
{
    private static readonly LimitDecision Uncounted = new(LimitOutcome.Allowed, 0, TimeSpan.Zero, TimeSpan.Zero, []);

    public LimitMemory Memory { get; } = LimitMemory.Of(client);

    /// <exception cref="PenstockException">The server failed in a way that is no outage, or the outage mode is to deny.</exception>
    public async Task<Verdict> CheckAsync(LimitSubject subject, Charge charge, LimitOptions options, CancellationToken cancellationToken = default)
    {
        try
        {
            var asked = Memory.Now;
            var decision = await client.CheckWithinAsync(subject, charge, options.Timeout, cancellationToken);
            Tally? tally = null;
            if (options.OnOutage == OutageMode.Local)
            {
                Memory.Note(subject, decision, asked);
                tally = decision.Permit == 0 ? null : Memory.TallyOf(subject);
                tally?.Hold(decision.Permit);
            }
            return new Verdict(decision, subject, charge, options, client, tally, outage: null);
        }
        catch (PenstockException e) when (e.IsOutage && (options.OnOutage != OutageMode.Deny || charge.DryRun))
        {
            var (decision, tally) = options.OnOutage == OutageMode.Local ? CheckLocally(subject, charge, options.Fallback) : (Uncounted, null);
            return new Verdict(decision, subject, charge, options, client, tally, e);
        }
    }

    private (LimitDecision, Tally?) CheckLocally(LimitSubject subject, Charge charge, IReadOnlyList<Limit> fallback)
    {
        var tally = Memory.TallyOf(subject);

        // Whoever the server last reported as spent stays refused.
        if (fallback.Count > 0 && tally.Peek(charge).IsAllowed)
        {
            tally = tally with { Limits = fallback, IsFallback = true };
        }
        return (tally.Check(charge), tally);
    }
}
