using System.Globalization;

namespace Penstock;

/// <summary>Reads the time spans of settings.</summary>
internal static class TimeSpans
{
    public const string Form = "a time span such as 00:00:30, or 1.00:00:00 for a day";

    // TimeSpan.Parse takes "60" and "24:00:00" for days, and "00:30" for half an hour.
    public static TimeSpan? Read(string text) =>
        text.AsSpan().Count(':') == 2 && TimeSpan.TryParseExact(text, "c", CultureInfo.InvariantCulture, out var span) ? span : null;
}
