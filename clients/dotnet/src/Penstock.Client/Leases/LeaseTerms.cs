using System.Runtime.CompilerServices;

namespace Penstock;

/// <summary>The timing that locks, schedules and jobs share.</summary>
internal static class LeaseTerms
{
    public static readonly TimeSpan DefaultTtl = TimeSpan.FromSeconds(30);

    /// <summary>The longest duration that the server accepts.</summary>
    public static readonly TimeSpan Longest = TimeSpan.FromDays(36500);

    /// <summary>How long to wait after a failed call about a lease.</summary>
    public static TimeSpan RetryGap(TimeSpan ttl) => TimeSpan.FromMilliseconds(Math.Clamp(ttl.TotalMilliseconds / 10, 1, 1000));

    /// <summary>Accepts a time within which a lease can be renewed.</summary>
    public static Checks Ttl(this Checks checks, TimeSpan value, [CallerArgumentExpression(nameof(value))] string name = "") =>
        checks.Between(value, TimeSpan.FromMilliseconds(10), TimeSpan.FromDays(1), name);

    /// <returns>False if the token was cancelled.</returns>
    public static async Task<bool> SleepAsync(this PenstockClient client, TimeSpan delay, CancellationToken cancellationToken)
    {
        // A delay under a millisecond would end at once, and its caller would spin.
        var whole = TimeSpan.FromMilliseconds(Math.Max(Command.Milliseconds(delay), 1));
        await Task.Delay(whole, client.Time, cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        return !cancellationToken.IsCancellationRequested;
    }
}
