using System.Diagnostics;
using System.Diagnostics.Metrics;
using Microsoft.Extensions.Logging;

namespace Penstock;

/// <summary>Counts each outcome, notes it on the current trace, and logs those in which the store failed.</summary>
internal sealed partial class Reporter(IMeterFactory meters, ILoggerFactory loggers, TimeProvider time)
{
    private readonly Counter<long> _outcomes = meters.Create(PenstockTelemetry.Name).WithPools().CreateCounter<long>(
        "penstock.outcomes", unit: "{outcome}", description: "What the middleware did with requests.");

    private readonly ILogger _logger = loggers.CreateLogger("Penstock.AspNetCore");
    private long _loggedAt;

    public void Report(string middleware, string outcome, Exception? failure = null, string? policy = null, string? limit = null)
    {
        if (_outcomes.Enabled || Activity.Current is { IsAllDataRequested: true })
        {
            var tags = new TagList { { "penstock.middleware", middleware }, { "penstock.outcome", outcome } };
            if (policy is not null)
            {
                tags.Add("penstock.policy", policy);
            }
            if (limit is not null)
            {
                tags.Add("penstock.limit", limit);
            }
            _outcomes.Add(1, tags);
            Activity.Current?.AddEvent(new ActivityEvent("penstock.outcome", tags: [.. tags]));
        }

        if (failure is null)
        {
            LogOutcome(_logger, middleware, outcome);
            return;
        }

        // At most one a second, or an outage would flood the log.
        var second = time.GetUtcNow().ToUnixTimeSeconds();
        if (Interlocked.Exchange(ref _loggedAt, second) != second)
        {
            LogFailure(_logger, middleware, outcome, failure);
        }
    }

    [LoggerMessage(10, LogLevel.Debug, "Penstock {Middleware}: {Outcome}.", EventName = "Outcome")]
    private static partial void LogOutcome(ILogger logger, string middleware, string outcome);

    [LoggerMessage(11, LogLevel.Warning, "Penstock {Middleware}: {Outcome} after a failure.", EventName = "Failure")]
    private static partial void LogFailure(ILogger logger, string middleware, string outcome, Exception exception);
}
