using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Reads <c>Penstock:Policies</c> and <c>Penstock:DefaultPolicy</c>, and refuses what the binder would drop or misread.</summary>
internal sealed class ConfiguredPolicies(IConfiguration? configuration = null) : IConfigureOptions<PenstockLimitsOptions>
{
    public void Configure(PenstockLimitsOptions options)
    {
        options.DefaultPolicy = configuration?["Penstock:DefaultPolicy"] is { Length: > 0 } name ? name : options.DefaultPolicy;
        foreach (var policy in configuration?.GetSection("Penstock:Policies").GetChildren() ?? [])
        {
            options.Configured[policy.Key] = policy;
        }
    }

    /// <exception cref="OptionsValidationException">A setting cannot be read.</exception>
    public static void Bind(IConfigurationSection policy, LimitOptions options)
    {
        var checks = new Checks();
        Check(policy, typeof(LimitOptions), checks);
        checks.Result.ThrowIfFailed<LimitOptions>();

        // The binder would add to the lists of the defaults.
        bool Has(string key) => policy.GetSection(key).Exists();
        options.Limits = Has(nameof(options.Limits)) ? [] : options.Limits;
        options.Fallback = Has(nameof(options.Fallback)) ? [] : options.Fallback;
        options.CountStatuses = Has(nameof(options.CountStatuses)) ? [] : options.CountStatuses;
        options.UsageHeaders = new Dictionary<string, string>(options.UsageHeaders);
        policy.Bind(options);
    }

    private static void Check(IConfigurationSection section, Type type, Checks checks)
    {
        type = Nullable.GetUnderlyingType(type) ?? type;
        if (type.IsValueType || type == typeof(string))
        {
            checks.That(CanRead(section, type), $"{section.Path} must be {Describe(type)}, not \"{section.Value}\".");
            return;
        }
        checks.That(string.IsNullOrEmpty(section.Value), $"{section.Path} must be an object or a list, not \"{section.Value}\".");
        foreach (var key in type == typeof(Limit) ? [nameof(Limit.Name), nameof(Limit.Algorithm), nameof(Limit.Allowance)] : Array.Empty<string>())
        {
            checks.That(section[key] is not null, $"{section.Path} needs {key}.");
        }
        foreach (var child in section.GetChildren())
        {
            var member = type.IsGenericType ? type.GenericTypeArguments[^1]
                : Array.Find(type.GetProperties(), property => property.Name.Equals(child.Key, StringComparison.OrdinalIgnoreCase))?.PropertyType;
            if (member is null || member.IsAssignableTo(typeof(Delegate)))
            {
                checks.That(false, $"{child.Path} is {(member is null ? "not a setting" : "a function, which only code can set")}.");
            }
            else
            {
                Check(child, member, checks);
            }
        }
    }

    private static bool CanRead(IConfigurationSection section, Type type)
    {
        try
        {
            return !section.GetChildren().Any()
                && (section.Value is null || (type == typeof(TimeSpan) ? TimeSpans.Read(section.Value) : section.Get(type)) is not null);
        }
        catch (InvalidOperationException)
        {
            return false;
        }
    }

    private static string Describe(Type type) =>
        type.IsEnum ? "one of " + string.Join(", ", Enum.GetNames(type))
        : type == typeof(TimeSpan) ? TimeSpans.Form
        : type == typeof(bool) ? "true or false"
        : type == typeof(string) ? "text"
        : "a whole number";
}
