using System.Globalization;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>Reads what a request used from the headers and trailers of its answer.</summary>
internal static class UsageHeaders
{
    /// <returns>The amounts by unit, among which those that the handler has reported take precedence.</returns>
    public static Dictionary<string, long> Read(
        HttpContext context, IReadOnlyDictionary<string, string> names, ReportedUsage? reported, Action<string, Exception?> report)
    {
        var (usage, trailers) = (new Dictionary<string, long>(reported ?? []), context.Features.Get<IHttpResponseTrailersFeature>()?.Trailers);
        foreach (var (unit, name) in names)
        {
            var text = StringValues.Concat(context.Response.Headers[name], trailers?[name] ?? default).LastOrDefault();
            if (long.TryParse(text, NumberStyles.Integer, CultureInfo.InvariantCulture, out var amount) && amount is >= 0 and <= LimitOptions.MaxCount)
            {
                usage.TryAdd(unit, amount);
            }
            else if (!string.IsNullOrEmpty(text))
            {
                report("correction_failed", new FormatException($"The response header {name} is not a whole number from 0 to 2^53."));
            }
        }
        if (!names.Keys.All(usage.ContainsKey))
        {
            report("usage_missing", null);
        }
        return usage;
    }
}
