using System.Diagnostics;
using System.Globalization;

namespace Penstock;

/// <summary>Something that a client reports to <see cref="PenstockClientOptions.Log"/>.</summary>
/// <param name="Level">How grave it is.</param>
/// <param name="Id">A number for its kind.</param>
/// <param name="Name">A name for its kind.</param>
/// <param name="Template">The message, with a name in braces for each value.</param>
/// <param name="Values">The values, in the order of the template.</param>
/// <param name="Exception">The cause, if any.</param>
public sealed record PenstockLogEntry(TraceLevel Level, int Id, string Name, string Template, IReadOnlyList<object?> Values, Exception? Exception)
{
    /// <summary>Returns the level, the message with its values, and the cause.</summary>
    public override string ToString()
    {
        var parts = Template.Split('{', '}').Select((part, i) => i % 2 == 0 ? part : Convert.ToString(Values[i / 2], CultureInfo.InvariantCulture));
        return $"{Level}: {string.Concat(parts)} {Exception}".TrimEnd();
    }
}

/// <summary>Stands in for <c>ILogger</c>, which the base framework lacks.</summary>
internal sealed class ClientLog(Action<PenstockLogEntry>? write)
{
    public void Verbose(int id, string name, string template, object?[] values, Exception? cause = null) =>
        write?.Invoke(new(TraceLevel.Verbose, id, name, template, values, cause));

    public void Info(int id, string name, string template, object?[] values, Exception? cause = null) =>
        write?.Invoke(new(TraceLevel.Info, id, name, template, values, cause));

    public void Warning(int id, string name, string template, object?[] values, Exception? cause = null) =>
        write?.Invoke(new(TraceLevel.Warning, id, name, template, values, cause));

    public void Error(int id, string name, string template, object?[] values, Exception? cause = null) =>
        write?.Invoke(new(TraceLevel.Error, id, name, template, values, cause));
}
