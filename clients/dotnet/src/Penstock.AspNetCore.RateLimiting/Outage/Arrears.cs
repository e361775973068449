using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using System.Text.Json.Nodes;

namespace Penstock;

/// <summary>What has passed without the server, summed by subject and time, until its meters and quotas have it.</summary>
/// <remarks>A sum gets its ID before it is first sent and never changes afterwards, so a report whose reply is lost counts once.</remarks>
internal sealed class Arrears(PenstockClient client)
{
    private const int Capacity = 1 << 17; // half of it only for policies that are known to have a meter
    private const int Detailed = 1 << 15; // and so many more, the first, that are by caller and quarter of an hour

    private static readonly ConditionalWeakTable<PenstockClient, Arrears> Shared = [];

    private readonly ConcurrentDictionary<string, bool> _metered = new();
    private readonly Lock _gate = new();
    private readonly Dictionary<Key, Sum> _sums = [];
    private Queue<Key> _queue = []; // the sums that are to be sent next
    private Task? _sending;
    private (LimitSubject Subject, Charge Charge)? _report; // under way
    private volatile TaskCompletionSource? _answered; // since the last try began
    private bool _awaited;
    private bool _warned;

    public static Arrears Of(PenstockClient client) => Shared.GetValue(client, static client => new Arrears(client));

    /// <summary>Notes that a policy has a meter, so that a stopping host waits for its reports.</summary>
    public void Learn(string policy) => _metered.GetOrAdd(policy, true);

    /// <summary>Notes that the server has answered a check. Until it has the sums, it admits again what they have spent.</summary>
    public void Hurry() => _answered?.TrySetResult();

    /// <summary>Whether the server may have a use for what a subject has passed with.</summary>
    public static bool Takes(LimitSubject subject) =>
        subject.Limits is not { Count: > 0 } limits || limits.Any(limit => limit.Calendar is not null || IsLong(limit.Period));

    /// <summary>Whether a period is a day or more. A day on the calendar may have 23 hours.</summary>
    public static bool IsLong(TimeSpan period) => period >= TimeSpan.FromHours(23);

    /// <summary>Has amounts reported when the server returns. It ignores those of a policy without a meter, balance or long limit.</summary>
    public void Owe(LimitSubject subject, Charge amounts, DateTimeOffset admitted)
    {
        long StartOf(TimeSpan span) => admitted.UtcTicks - (admitted.UtcTicks % span.Ticks);

        var limits = subject.Limits is { Count: > 0 } ? subject.Limits : null;
        var hash = limits?.Aggregate(0, HashCode.Combine);

        // In no time zone does a day begin within a quarter of an hour.
        var key = new Key(subject.Policy, subject.Tenant, subject.Caller, hash, StartOf(TimeSpan.FromMinutes(15)), amounts.Id, amounts.DryRun, amounts.Doubted);
        var metered = _metered.ContainsKey(subject.Policy);
        lock (_gate)
        {
            if (_sums.Count >= Detailed && !_sums.ContainsKey(key) && string.IsNullOrEmpty(key.Id))
            {
                key = key with { Caller = null, Since = StartOf(TimeSpan.FromDays(1)) };
            }
            if (_sums.TryGetValue(key, out var sum))
            {
                if (!string.IsNullOrEmpty(key.Id) || (key.Failed && amounts.Cost > 0 && sum.Amounts[""] >= Verdict.YoungCharges * amounts.Cost))
                {
                    return;
                }
            }
            else if (_sums.Count < Detailed + (metered ? Capacity : Capacity / 2))
            {
                _sums[key] = sum = new(limits, admitted, amounts.Verified, []);
            }
            else
            {
                if (metered && !_warned)
                {
                    _warned = true;
                    LogFull(client.Logger, subject.Policy);
                }
                return;
            }
            foreach (var (unit, amount) in (amounts.Units ?? new Dictionary<string, long>()).Append(new("", amounts.Cost)))
            {
                sum.Amounts[unit] = Math.Clamp(sum.Amounts.GetValueOrDefault(unit) + amount, -LimitOptions.MaxCount, LimitOptions.MaxCount);
            }
            if (sum.Amounts.Values.All(amount => amount == 0)) // as after a 401
            {
                _sums.Remove(key);
                return;
            }
            var sending = _sending ??= Task.Run(SendAsync);
            if (metered && !_awaited)
            {
                _awaited = true;
                _ = client.Backlog.TrackAsync(() => sending, Strand);
            }
        }
    }

    private async Task SendAsync()
    {
        while (Next() is var (subject, report))
        {
            long? doubted = null; // since when the server may have it
            async Task TryAsync()
            {
                var began = client.Time.GetTimestamp();
                if (doubted is { } since && client.Time.GetElapsedTime(since) >= PenstockClient.MeterTime) // it is about to forget the ID
                {
                    LogUnconfirmed(client.Logger, subject.Policy, RestBody(subject, report));
                    return;
                }
                try
                {
                    await client.AdjustAsync(subject, report);
                }
                catch (PenstockException e) when (e.MayHaveRun && report.Doubted)
                {
                    // It has no ID, and so is not repeated.
                }
                catch (PenstockException e) when (e.MayHaveRun)
                {
                    doubted ??= began;
                    throw;
                }
            }

            try
            {
                await client.Backlog.PersistAsync(TryAsync, TimeSpan.MaxValue, () => (_answered = new(TaskCreationOptions.RunContinuationsAsynchronously)).Task);
            }
            catch (PenstockException e)
            {
                LogRefused(client.Logger, subject.Policy, e.Message);
            }
            catch (ObjectDisposedException)
            {
                return;
            }
        }
    }

    private (LimitSubject, Charge)? Next()
    {
        lock (_gate)
        {
            while (_sums.Count > 0)
            {
                if (_queue.Count == 0)
                {
                    // Failures come first, so that the server knows whose charges are not to last, and refunds last, since no count falls below zero.
                    _queue = new(_sums.OrderBy(each => each.Key.Failed ? 0 : each.Value.Amounts.Values.Min() < 0 ? 2 : 1).Select(each => each.Key));
                }
                var key = _queue.Dequeue();
                if (_sums.Remove(key, out var sum))
                {
                    sum.Amounts.Remove("", out var cost);
                    return _report = (new(key.Policy, key.Tenant, key.Caller) { Limits = sum.Limits }, new(cost)
                    {
                        Units = sum.Amounts,
                        Id = string.IsNullOrEmpty(key.Id) && !key.Failed ? Guid.NewGuid().ToString("N") : key.Id,
                        IdTtl = PenstockClient.MeterIdLife,
                        Admitted = sum.Admitted,
                        MeterOnly = key.DryRun,
                        Doubted = key.Failed,
                        Verified = sum.Verified,
                    });
                }
            }
            (_sending, _report, _queue, _awaited, _warned) = (null, null, [], false, false);
            return null;
        }
    }

    // A host that stops during an outage has only its log to leave usage in.
    private void Strand()
    {
        lock (_gate)
        {
            for (var left = _report ?? Next(); left is var (subject, report); left = Next())
            {
                if (!string.IsNullOrEmpty(subject.Tenant) && subject.Limits is null && !report.Doubted) // a meter may want it
                {
                    LogUnreported(client.Logger, subject, report);
                }
            }
        }
    }

    /// <summary>Logs a correction as the REST call that makes it.</summary>
    public static void LogUnreported(ClientLog logger, LimitSubject subject, Charge delta) => LogStranded(logger, subject.Policy, RestBody(subject, delta));

    private static string RestBody(LimitSubject subject, Charge delta) =>
        new JsonObject
        {
            ["tenant"] = subject.Tenant ?? "",
            ["caller"] = subject.Caller ?? "",
            ["address"] = subject.Address ?? "",
            ["cost"] = delta.Cost,
            ["units"] = new JsonObject(delta.Units?.Select(unit => KeyValuePair.Create(unit.Key, (JsonNode?)unit.Value)) ?? []),
            ["charge_id"] = delta.Id,
            ["at"] = delta.At,
            ["admitted"] = delta.Admitted?.ToUnixTimeMilliseconds() ?? 0,
            ["meter_only"] = delta.MeterOnly,
        }.ToJsonString();

    private static void LogUnconfirmed(ClientLog logger, string policy, string body) =>
        logger.Error(43, "Unconfirmed", "Gave up with usage unconfirmed: the meter may or may not have POST /v1/policies/{Policy}/adjust {Body}", [policy, body]);

    private static void LogStranded(ClientLog logger, string policy, string body) =>
        logger.Error(42, "Unreported", "The host stopped with usage unreported: POST /v1/policies/{Policy}/adjust {Body}", [policy, body]);

    private static void LogFull(ClientLog logger, string policy) =>
        logger.Error(40, "Unmetered", "Too many tenants have passed during the outage. Further ones go unmetered in {Policy}.", [policy]);

    private static void LogRefused(ClientLog logger, string policy, string reason) =>
        logger.Error(41, "ReportRefused", "Penstock has refused the usage of an outage in {Policy}: {Reason}", [policy, reason]);

    private readonly record struct Key(string Policy, string? Tenant, string? Caller, int? LimitsHash, long Since, string? Id, bool DryRun, bool Failed);

    // The amounts are by unit, and the cost has the unit "".
    private sealed record Sum(IReadOnlyList<Limit>? Limits, DateTimeOffset Admitted, bool Verified, Dictionary<string, long> Amounts);
}
