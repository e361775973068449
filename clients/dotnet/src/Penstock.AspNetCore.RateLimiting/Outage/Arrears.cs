using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using System.Text.Json.Nodes;

namespace Penstock;

/// <summary>What has passed without the server, summed by policy, tenant and day, until its meters have it.</summary>
/// <remarks>A sum gets its ID before it is first sent and never changes afterwards, so a report whose reply is lost counts once.</remarks>
internal sealed class Arrears(PenstockClient client)
{
    private const int Capacity = 1 << 17; // half of it only for policies that are known to have a meter

    private static readonly ConditionalWeakTable<PenstockClient, Arrears> Shared = [];

    private readonly ConcurrentDictionary<string, bool> _metered = new();
    private readonly Lock _gate = new();
    private readonly Dictionary<Key, Dictionary<string, long>> _sums = []; // by unit; the cost has the unit ""
    private Task? _sending;
    private (LimitSubject Subject, Charge Charge)? _report; // under way
    private bool _awaited;
    private bool _warned;

    public static Arrears Of(PenstockClient client) => Shared.GetValue(client, static client => new Arrears(client));

    /// <summary>Notes that a policy has a meter, so that a stopping host waits for its reports.</summary>
    public void Learn(string policy) => _metered.GetOrAdd(policy, true);

    /// <summary>Has amounts reported when the server returns. It ignores those of a policy without a meter or balance.</summary>
    public void Owe(LimitSubject subject, Charge amounts, DateTimeOffset admitted)
    {
        var key = new Key(subject.Policy, subject.Tenant, new DateTimeOffset(admitted.UtcDateTime.Date, TimeSpan.Zero), amounts.Id, amounts.DryRun);
        var metered = _metered.ContainsKey(subject.Policy);
        lock (_gate)
        {
            if (_sums.TryGetValue(key, out var sum))
            {
                if (!string.IsNullOrEmpty(key.Id))
                {
                    return;
                }
            }
            else if (_sums.Count < (metered ? Capacity : Capacity / 2))
            {
                _sums[key] = sum = [];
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
                sum[unit] = Math.Clamp(sum.GetValueOrDefault(unit) + amount, -LimitOptions.MaxCount, LimitOptions.MaxCount);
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
                catch (PenstockException e) when (e.MayHaveRun)
                {
                    doubted ??= began;
                    throw;
                }
            }

            try
            {
                await client.Backlog.PersistAsync(TryAsync, TimeSpan.MaxValue);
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
            if (_sums.Count == 0)
            {
                (_sending, _report, _awaited, _warned) = (null, null, false, false);
                return null;
            }
            var (key, sum) = _sums.First();
            _sums.Remove(key);
            sum.Remove("", out var cost);
            var id = string.IsNullOrEmpty(key.Id) ? Guid.NewGuid().ToString("N") : key.Id;
            return _report = (new(key.Policy, key.Tenant), new(cost) { Units = sum, Id = id, IdTtl = PenstockClient.MeterIdLife, Admitted = key.Day, MeterOnly = key.DryRun });
        }
    }

    // A host that stops during an outage has only its log to leave usage in.
    private void Strand()
    {
        lock (_gate)
        {
            for (var left = _report ?? Next(); left is var (subject, report); left = Next())
            {
                LogUnreported(client.Logger, subject, report);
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

    private readonly record struct Key(string Policy, string? Tenant, DateTimeOffset Day, string? Id, bool DryRun);
}
