using System.Runtime.CompilerServices;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Collects everything that is wrong with a set of options, so that one start reports it all.</summary>
internal sealed class Checks
{
    private static readonly TimeSpan Millisecond = TimeSpan.FromMilliseconds(1);

    private readonly List<string> _failures = [];

    public ValidateOptionsResult Result => _failures.Count == 0 ? ValidateOptionsResult.Success : ValidateOptionsResult.Fail(_failures);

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

internal static class OptionsValidation
{
    /// <summary>Registers options that are checked when the host starts.</summary>
    public static void AddChecked<T>(
        this IServiceCollection services, Func<T, ValidateOptionsResult> validate, Action<T>? configure, string? name = null)
        where T : class
    {
        var options = services.AddOptions<T>(name).ValidateOnStart();
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IValidateOptions<T>>(new Validator<T>(validate)));
        if (configure is not null)
        {
            options.Configure(configure);
        }
    }

    public static void ThrowIfFailed<T>(this ValidateOptionsResult result)
    {
        if (result.Failed)
        {
            throw new OptionsValidationException(Options.DefaultName, typeof(T), result.Failures);
        }
    }

    private sealed class Validator<T>(Func<T, ValidateOptionsResult> validate) : IValidateOptions<T>
        where T : class
    {
        public ValidateOptionsResult Validate(string? name, T options) => validate(options);
    }
}
