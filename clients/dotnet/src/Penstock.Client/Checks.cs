using System.Runtime.CompilerServices;

namespace Penstock;

/// <summary>Collects everything that is wrong with a set of options, so that one start reports it all.</summary>
internal sealed class Checks
{
    private static readonly TimeSpan Millisecond = TimeSpan.FromMilliseconds(1);

    private readonly List<string> _failures = [];

    public IReadOnlyList<string> Failures => _failures;

    public void ThrowIfFailed(string argument)
    {
        if (_failures.Count > 0)
        {
            throw new ArgumentException(string.Join(' ', _failures), argument);
        }
    }

    public Checks That(bool holds, string failure)
    {
        if (!holds)
        {
            _failures.Add(failure);
        }
        return this;
    }

    public Checks Between(TimeSpan value, TimeSpan least, TimeSpan most, [CallerArgumentExpression(nameof(value))] string name = "") =>
        That(value >= least && value <= most, $"{name} must be from {least} to {most}, not {value}.");

    public Checks Timeout(TimeSpan value, [CallerArgumentExpression(nameof(value))] string name = "") =>
        Between(value, Millisecond, TimeSpan.FromDays(1), name);
}
