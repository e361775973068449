using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Options;

namespace Penstock;

internal static class OptionsValidation
{
    extension(Checks checks)
    {
        public ValidateOptionsResult Result => checks.Failures.Count == 0 ? ValidateOptionsResult.Success : ValidateOptionsResult.Fail(checks.Failures);
    }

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
