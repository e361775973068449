using System.Runtime.CompilerServices;

namespace Penstock;

/// <summary>What a tenant was admitted of one unit in one day.</summary>
/// <param name="Day">In UTC.</param>
/// <param name="Tenant">The customer of your API.</param>
/// <param name="Policy">A policy with a meter.</param>
/// <param name="Unit">What was counted; "requests" for the cost.</param>
/// <param name="Amount">Negative if more was given back than charged.</param>
public sealed record MeterRow(DateOnly Day, string Tenant, string Policy, string Unit, long Amount);

public sealed partial class PenstockClient
{
    /// <summary>How long a write to a meter or balance is repeated, and how long the server must know it again.</summary>
    internal static readonly TimeSpan MeterTime = TimeSpan.FromHours(23), MeterIdLife = TimeSpan.FromHours(24);

    /// <summary>Lists what the meters have recorded, grouped by tenant and policy. It needs the admin role.</summary>
    /// <param name="from">The first day.</param>
    /// <param name="to">The last day.</param>
    /// <param name="tenant">Only this tenant.</param>
    /// <param name="policy">Only this policy.</param>
    /// <param name="cancellationToken">Ends the wait for a page.</param>
    public async IAsyncEnumerable<MeterRow> GetMetersAsync(
        DateOnly? from = null, DateOnly? to = null, string? tenant = null, string? policy = null, [EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        static DateTimeOffset? Start(DateOnly? day) => day is { } given ? new DateTimeOffset(given, TimeOnly.MinValue, TimeSpan.Zero) : null;
        var after = "";
        do
        {
            var command = new Command("POLICY.METERS") { Repeatable = true, Lane = Lane.Script }
                .Option("FROM"u8, Start(from)).Option("TO"u8, Start(to)).Option("TENANT"u8, tenant).Option("POLICY"u8, policy)
                .Option("AFTER"u8, after).Option("COUNT"u8, 1000);
            var page = await CallAsync(command, cancellationToken).ConfigureAwait(false);
            foreach (var row in ReadMeterRows(page[1]))
            {
                yield return row;
            }
            after = page[0].AsString();
        }
        while (after.Length > 0);
    }

    private static MeterRow[] ReadMeterRows(RespValue rows) =>
    [
        .. rows.AsArray().Select(row => new MeterRow(
            DateOnly.FromDateTime(DateTimeOffset.FromUnixTimeMilliseconds(row[0].AsInt64()).UtcDateTime),
            row[1].AsString(),
            row[2].AsString(),
            row[3].AsString(),
            row[4].AsInt64())),
    ];
}
