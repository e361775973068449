using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using Microsoft.Extensions.Logging;

namespace Penstock;

/// <summary>Passes what a client reports to the host's logger.</summary>
internal sealed class HostLog(ILogger<PenstockClient> logger)
{
    [SuppressMessage("Performance", "CA1848", Justification = "Only failures and recoveries are logged.")]
    [SuppressMessage("Usage", "CA2254", Justification = "Every template is a constant where its entry is made.")]
    public void Write(PenstockLogEntry entry)
    {
        var level = entry.Level switch
        {
            TraceLevel.Error => LogLevel.Error,
            TraceLevel.Warning => LogLevel.Warning,
            TraceLevel.Info => LogLevel.Information,
            _ => LogLevel.Debug,
        };
        if (logger.IsEnabled(level))
        {
            logger.Log(level, new EventId(entry.Id, entry.Name), entry.Exception, entry.Template, [.. entry.Values]);
        }
    }
}
