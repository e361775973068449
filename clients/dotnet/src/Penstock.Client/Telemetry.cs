using System.Diagnostics;
using System.Diagnostics.Metrics;

namespace Penstock;

/// <summary>The names under which the packages report metrics and traces.</summary>
public static class PenstockTelemetry
{
    /// <summary>The name of the <see cref="Meter"/> and of the <see cref="ActivitySource"/>.</summary>
    public const string Name = "Penstock";

    internal static ActivitySource Activities { get; } = new(Name);
}

/// <summary>Times and traces commands. Keys and arguments are never recorded: they may name users.</summary>
internal sealed class CommandTelemetry(IMeterFactory? meters, TimeProvider time)
{
    private readonly Histogram<double>? _duration = meters?.Create(PenstockTelemetry.Name).CreateHistogram(
        "penstock.client.command.duration",
        unit: "s",
        description: "The time from a call to its reply.",
        advice: new InstrumentAdvice<double> { HistogramBucketBoundaries = [0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5] });

    public bool Enabled => _duration is { Enabled: true } || PenstockTelemetry.Activities.HasListeners();

    public async Task<T> ObserveAsync<T>(string command, Func<Task<T>> send)
    {
        using var activity = PenstockTelemetry.Activities.StartActivity(command, ActivityKind.Client);
        activity?.SetTag("db.system.name", "penstock").SetTag("db.operation.name", command);
        var tags = new TagList { { "db.operation.name", command } };
        var started = time.GetTimestamp();
        try
        {
            return await send().ConfigureAwait(false);
        }
        catch (Exception e)
        {
            var error = e is PenstockException known ? known.Error.ToString() : e.GetType().Name;
            tags.Add("error.type", error);
            activity?.SetTag("error.type", error).SetStatus(ActivityStatusCode.Error);
            throw;
        }
        finally
        {
            _duration?.Record(time.GetElapsedTime(started).TotalSeconds, tags);
        }
    }
}
