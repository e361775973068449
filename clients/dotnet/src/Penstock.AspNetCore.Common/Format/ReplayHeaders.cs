using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Keeps the headers that were meant for one request from the answer to another.</summary>
internal static partial class ReplayHeaders
{
    // Lists, in a stored answer, the headers that repeated the request's.
    private const string Echoed = "Penstock-Echoed";

    /// <summary>Whether a response header describes one exchange and not its answer: a request or trace ID, a timing, a nonce or the state of a limit.</summary>
    public static bool IsPerRequest(string name) => PerRequest().IsMatch(name.Replace("-", "", StringComparison.Ordinal));

    /// <summary>Notes in the headers of an answer which of them repeat a header of its request.</summary>
    public static void MarkEchoes(IHeaderDictionary stored, IHeaderDictionary request)
    {
        var names = stored.Keys.Where(name => Echoes(stored, request, name) && !AgreesByChance().IsMatch(name) && !IsPerRequest(name));
        var list = string.Join(", ", names.Select(name => name.ToLowerInvariant()).Order(StringComparer.Ordinal));
        stored[Echoed] = list.Length > 0 ? list : null;
    }

    /// <summary>Gets the stored headers without those that were meant for the first request and not for this retry.</summary>
    public static IHeaderDictionary FitToRetry(IHeaderDictionary stored, IHeaderDictionary retry)
    {
        var fit = HeaderRules.Storable(stored); // the record may have been settled by hand
        var (origin, allowed) = (retry.Origin.FirstOrDefault() ?? "", stored.AccessControlAllowOrigin.FirstOrDefault() ?? "");
        bool Keeps(string name) => name switch
        {
            "penstock-echoed" or "date" => false,
            "timing-allow-origin" => stored[name].Members().Any(member => member == "*" || member == origin),
            _ when name.StartsWith("access-control-", StringComparison.Ordinal) => allowed is "" or "*" || allowed == origin,
            _ => !(IsPerRequest(name) || stored[Echoed].Members().Contains(name)) || Echoes(stored, retry, name),
        };
        fit.RemoveAll(name => !Keeps(name));
        return fit;
    }

    private static bool Echoes(IHeaderDictionary stored, IHeaderDictionary request, string name) =>
        request[name].Count > 0 && request.Joined(name) == stored.Joined(name);

    [GeneratedRegex(
        """
        ^(traceparent|tracestate|traceresponse|baggage|b3|sentrytrace|xcloudtracecontext|cfray|xamzid2
          |servertiming|xruntime|xresponsetime|xprocesstime|xenvoyupstreamservicetime
          |authenticationinfo|dpopnonce|replaynonce|cachestatus|idempotentreplayed)$
        |^(ratelimit|xratelimit|xb3)
        |(requestid|correlationid|traceid|spanid)$
        """,
        RegexOptions.IgnoreCase | RegexOptions.CultureInvariant | RegexOptions.IgnorePatternWhitespace | RegexOptions.ExplicitCapture)]
    private static partial Regex PerRequest();

    [GeneratedRegex("^(Content-|Cache-Control$|Pragma$)", RegexOptions.IgnoreCase | RegexOptions.CultureInvariant)]
    private static partial Regex AgreesByChance();
}
