using System.Security.Cryptography;
using System.Text;

namespace Penstock;

/// <summary>A decision, with the duty to release its permit and the means to correct its charge wherever that was counted.</summary>
internal sealed class Verdict : IAsyncDisposable
{
    /// <summary>How many requests show a subject to be real, whatever became of them.</summary>
    public const int YoungCharges = 16;

    private readonly LimitSubject _subject;
    private readonly PenstockClient _client;
    private readonly Tally? _tally;
    private readonly Renewal? _renewal;
    private readonly long _localAt; // the time of the decision on the clock of this process
    private long _permit;
    private bool _refunded;
    private DateTimeOffset _admitted; // in an outage
    private bool _doubted; // and is to be reported as failed

    public Verdict(LimitDecision decision, GateItem item, PenstockClient client, Tally? tally, PenstockException? outage)
    {
        (_subject, Charge, Options) = item;
        (Decision, _client, _tally, Outage, _permit) = (decision, client, tally, outage, decision.Permit);
        _localAt = item.Options.CountStatuses.Count > 0 ? LimitMemory.Of(client).Now : 0;

        // A request whose permit is lost runs on: to cut it off would waste the work that the limit protects.
        if (_permit != 0)
        {
            _renewal = new Renewal(client, decision.PermitTtl, RenewAsync);
        }
    }

    public LimitDecision Decision { get; }

    public Charge Charge { get; }

    public LimitOptions Options { get; }

    /// <summary>The server's failure, if the decision was made without it.</summary>
    public PenstockException? Outage { get; }

    public string Policy => _subject.Policy;

    /// <summary>Whether a meter or the arrears may hold the charge.</summary>
    public bool Billed { get; private set; }

    /// <summary>Notes that the request passes. In an outage, the server hears of it afterwards, unless the check may have been charged.</summary>
    public void Admit()
    {
        Billed = Outage is null ? Decision.Metered && !string.IsNullOrEmpty(_subject.Tenant) : Arrears.Takes(_subject);
        if (Decision.Metered)
        {
            Arrears.Of(_client).Learn(Policy);
        }
        else if (Billed)
        {
            _admitted = _client.Time.GetUtcNow();
            _ = OweAsync();
        }
    }

    private async Task OweAsync()
    {
        await (Outage?.Doubt ?? Task.CompletedTask);
        Arrears.Of(_client).Owe(_subject, Charge with { Cost = Estimate("") }, _admitted);
    }

    /// <summary>Takes the cost of a replay or a refusal off the meter and the balances. With an ID it stays, as it stands for every repeat.</summary>
    public Task UnbillAsync(Action<PenstockException> failed)
    {
        if (_refunded || !string.IsNullOrEmpty(Charge.Id) || !(Billed || Decision.WasPaid))
        {
            return Task.CompletedTask;
        }
        var waiver = new Charge(-Estimate(""));
        return AdjustAsync(Decision.WasPaid ? waiver with { At = Decision.At, Admitted = DateTimeOffset.FromUnixTimeMilliseconds(Decision.At) } : waiver with { MeterOnly = true }, failed);
    }

    /// <summary>Charges or gives back the difference between the estimate and the actual amounts. The cost has the unit "".</summary>
    /// <param name="actual">The amounts, by unit.</param>
    /// <param name="failed">Called if the correction is given up, perhaps much later.</param>
    public Task CorrectAsync(IReadOnlyDictionary<string, long> actual, Action<PenstockException> failed)
    {
        var differences = actual.Where(used => used.Value != Estimate(used.Key)).ToDictionary(used => used.Key, used => used.Value - Estimate(used.Key));
        if (!(Decision.WasCharged || Billed) || _refunded || differences.Count == 0)
        {
            return Task.CompletedTask;
        }
        differences.Remove("", out var cost);
        return AdjustAsync(new Charge(cost) { Units = differences, Id = Charge.Id }, failed);
    }

    /// <summary>Takes the whole charge back, after which nothing is left to correct.</summary>
    public Task RefundAsync(Action<PenstockException> failed)
    {
        _refunded = true;
        return AdjustAsync(Charge.Refund(Decision), failed);
    }

    /// <summary>
    /// Gives back the quotas and the bill of a request that was answered 401, so that a made-up key leaves nothing. It is tried once:
    /// to repeat it would need an ID, which the server would have to keep.
    /// </summary>
    public Task DisownAsync(Action<PenstockException> failed)
    {
        var hasQuota = Decision.Limits.Any(limit => IsQuota(limit) || limit.Algorithm == LimitAlgorithm.Balance);

        // Only the server knows whether a check with an ID was a repeat, which paid nothing.
        if (!string.IsNullOrEmpty(Charge.Id) && Outage is not null)
        {
            return DoubtAsync(failed);
        }
        if (!MayBeMadeUp || !(Billed || (hasQuota && Decision.WasCharged)))
        {
            return Task.CompletedTask;
        }
        _refunded = true;
        var delta = Route(Charge.Refund(Decision) with { Unverified = true, Id = Charge.Id, IdTtl = Charge.IdTtl });
        return PersistAsync(ct => _client.AdjustAsync(_subject, delta, ct), limit: null, failed);
    }

    /// <summary>Tells the server, once, that one of a quota's first requests has failed, so that the quota of a made-up key does not last.</summary>
    public Task DoubtAsync(Action<PenstockException> failed)
    {
        bool IsYoung(LimitStatus limit) => IsQuota(limit) && !limit.IsUnlimited && limit.Allowance - limit.Remaining <= YoungCharges * Estimate(limit.Unit);
        if (!MayBeMadeUp || Charge.Verified || !(Outage is null ? Decision.WasCharged && Decision.Limits.Any(IsYoung) : Billed))
        {
            return Task.CompletedTask;
        }
        var doubt = new Charge(Estimate("")) { Units = Charge.Units, Id = Charge.Id, IdTtl = Charge.IdTtl, At = Decision.At, Doubted = true };
        if (Outage is not null)
        {
            _doubted = true;
            Arrears.Of(_client).Owe(_subject, doubt with { Id = null }, _admitted);
        }
        return PersistAsync(ct => _client.AdjustAsync(_subject, doubt, ct), limit: null, failed);
    }

    public ValueTask DisposeAsync()
    {
        var permit = Interlocked.Exchange(ref _permit, 0);
        if (permit == 0)
        {
            return default;
        }
        _renewal?.Dispose();
        _tally?.Release(permit);
        return new(_client.TryAsync(() => PersistAsync(ct => _client.ReleasePermitAsync(_subject, permit, ct), Decision.PermitTtl, failed: null)));
    }

    private static bool IsQuota(LimitStatus limit) => Arrears.IsLong(limit.Period);

    private bool MayBeMadeUp => Options.CountStatuses.Count == 0 && !(string.IsNullOrEmpty(_subject.Tenant) && string.IsNullOrEmpty(_subject.Caller));

    private Task AdjustAsync(Charge delta, Action<PenstockException> failed)
    {
        var serial = Serial.Next(); // a try whose reply is lost must not count again
        delta = Route(delta) with { Id = serial.Id(delta.Id) };
        if (Options.OnOutage == OutageMode.Local && !delta.MeterOnly && delta.Admitted is null)
        {
            (_tally ?? LimitMemory.Of(_client).TallyOf(_subject)).Adjust(delta with { Undo = _refunded ? _localAt : 0 });
        }
        async Task SendAsync(CancellationToken cancellationToken)
        {
            await _client.AdjustAsync(_subject, delta, cancellationToken);
            serial.Landed();
        }
        return PersistAsync(SendAsync, Billed || Decision.WasPaid ? PenstockClient.MeterTime : PenstockClient.CorrectionTime, failed,
            Billed || Decision.WasPaid ? () => Arrears.LogUnreported(_client.Logger, _subject, delta) : null);
    }

    // Points a correction at the day of the request, and past limits that were not charged. In an outage it notes it for the meter.
    private Charge Route(Charge delta)
    {
        if (Billed && Outage is not null)
        {
            // The correction of a charge with an ID counts once too, under an ID of its own.
            var id = string.IsNullOrEmpty(Charge.Id) ? null : Convert.ToHexStringLower(SHA256.HashData(Encoding.UTF8.GetBytes(Charge.Id)));
            Arrears.Of(_client).Owe(_subject, delta with { Id = id, DryRun = Charge.DryRun, Verified = Charge.Verified }, _admitted);
            if (_doubted) // a failure that outweighed its charge would discredit the tenant's real use
            {
                Arrears.Of(_client).Owe(_subject, delta with { Id = null, Doubted = true }, _admitted);
            }
        }
        return Billed ? delta with { At = Decision.At, MeterOnly = delta.MeterOnly || !Decision.WasCharged } : delta;
    }

    public long Estimate(string unit) => unit.Length == 0 ? Math.Max(Charge.Cost, 1) : Charge.Units?.GetValueOrDefault(unit) ?? 0;

    private Task<bool> RenewAsync()
    {
        _tally?.Renew(Decision.Permit);
        return Outage is null ? _client.RenewPermitAsync(_subject, Decision.Permit) : Task.FromResult(true);
    }

    /// <summary>If the server counted the request, makes a call to it, and repeats that in the background, for a limit, if it fails.</summary>
    private async Task PersistAsync(Func<CancellationToken, Task> call, TimeSpan? limit, Action<PenstockException>? failed, Action? stranded = null)
    {
        Task<bool> TryAsync() => _client.WithinAsync(Options.Timeout, async ct =>
        {
            await call(ct);
            return true;
        });
        async Task RetryAsync(PenstockException first)
        {
            if (!first.MayPass || limit is null || !await _client.Backlog.RetryAsync(TryAsync, limit.Value, stranded))
            {
                failed?.Invoke(first);
            }
        }

        try
        {
            await (Outage is null ? TryAsync() : Task.CompletedTask);
        }
        catch (PenstockException e)
        {
            _ = RetryAsync(e);
        }
    }
}
