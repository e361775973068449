namespace Penstock;

public sealed partial class PenstockClient
{
    // So many checks may wait that they have slots of their own, or they would crowd out the other parked calls.
    private readonly SemaphoreSlim _turns = new(4096);

    // It does not first ask on the shared connection, which would count as a refusal and could begin a penalty.
    private async Task<LimitDecision> AwaitTurnAsync(LimitSubject subject, Charge charge, CancellationToken cancellationToken)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(charge.Wait, TimeSpan.Zero);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(charge.Wait, TimeSpan.FromDays(36_500));
        var started = Time.GetTimestamp();
        TimeSpan Left() => TimeSpan.FromTicks(Math.Max((charge.Wait - Time.GetElapsedTime(started)).Ticks, 1));
        Command Build()
        {
            var command = Checking(subject, charge with { Wait = Left() });
            command.Unclaimed = unheard => Withdraw(subject, charge, unheard, refund: true);
            return command;
        }

        if (!await _turns.WaitAsync((int)Math.Min(charge.Wait.TotalMilliseconds, int.MaxValue), cancellationToken).ConfigureAwait(false))
        {
            return await CheckAsync(subject, charge with { Wait = TimeSpan.Zero }, cancellationToken).ConfigureAwait(false);
        }
        try
        {
            return ReadDecision(await ParkAsync(Build, Left, cancellationToken).ConfigureAwait(false), charge);
        }
        finally
        {
            _turns.Release();
        }
    }
}
