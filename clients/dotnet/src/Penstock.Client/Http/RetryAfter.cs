namespace Penstock.Http;

internal static class RetryAfter
{
    /// <summary>The wait that Retry-After asks for. A date is counted from the answer's own Date, since clocks differ.</summary>
    public static TimeSpan? Of(HttpResponseMessage response, TimeProvider time)
    {
        var asked = response.Headers.RetryAfter;
        if (asked is null && response.Headers.NonValidated.TryGetValues("Retry-After", out var lines))
        {
            var text = lines.ToString();
            return text.Length > 0 && text.All(char.IsAsciiDigit) ? TimeSpan.FromSeconds(int.MaxValue) : null; // too large to parse
        }
        var wait = asked?.Delta ?? (asked?.Date - (response.Headers.Date ?? time.GetUtcNow()));
        return wait < TimeSpan.Zero ? TimeSpan.Zero : wait;
    }
}
