using System.Collections.Concurrent;
using System.Globalization;

namespace Penstock;

/// <summary>The place of a correction in a series, which has one under way at a time. The server keeps only the last number of each.</summary>
internal readonly record struct Serial(string Series, long Number)
{
    private static readonly ConcurrentStack<Serial> Idle = new(); // a stack, so that few are in use

    /// <summary>Returns a serial whose series is the caller's until it calls <see cref="Landed"/>.</summary>
    public static Serial Next() => Idle.TryPop(out var last) ? last with { Number = last.Number + 1 } : new(Guid.NewGuid().ToString("N"), 1);

    /// <summary>Says that the server has the correction, so the series can go on.</summary>
    public void Landed() => Idle.Push(this);

    /// <summary>Returns the ID of a correction with this serial.</summary>
    public string Id(string? chargeId) => string.Create(CultureInfo.InvariantCulture, $"penstock:{Series}:{Number}:{chargeId}");
}
