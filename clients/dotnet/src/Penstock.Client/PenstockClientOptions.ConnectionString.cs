using System.Data.Common;
using System.Globalization;
using System.Reflection;

namespace Penstock;

public sealed partial class PenstockClientOptions
{
    private const string Example = "Address=host:6379;AccessKey=secret;UseTls=true";
    private const string Unreadable = $"The connection string cannot be read. Write it as {Example}.";

    // What is wrong with the connection string. It never has a value, which may be a secret.
    private string? _fault;

    /// <summary>Reads an address, or a connection string such as <c>Address=host:6379;AccessKey=secret;UseTls=true</c>.</summary>
    /// <param name="connectionString">Its names are those of the options, in any case. A value with a semicolon goes in quotes.</param>
    /// <exception cref="ArgumentException">It cannot be read, or an option is out of range.</exception>
    public static PenstockClientOptions Parse(string connectionString)
    {
        var options = new PenstockClientOptions();
        options.Read(connectionString);
        options.Check().ThrowIfFailed(nameof(connectionString));
        return options;
    }

    /// <summary>Sets the options that a connection string names, and leaves any fault for <see cref="Check"/>.</summary>
    internal void Read(string? connectionString)
    {
        _fault = null;
        if (connectionString?.AsSpan().ContainsAny('=', '@') != true)
        {
            Address = connectionString ?? "";
            return;
        }
        try
        {
            var settings = new DbConnectionStringBuilder { ConnectionString = connectionString };
            foreach (string name in settings.Keys)
            {
                _fault ??= Set(name, (string)settings[name]);
            }
            _fault ??= settings.ContainsKey(nameof(Address)) ? null : $"The connection string has no Address. Write it as {Example}.";
        }
        catch (ArgumentException)
        {
            _fault = Unreadable;
        }
    }

    private string? Set(string name, string text)
    {
        if (typeof(PenstockClientOptions).GetProperty(name, BindingFlags.Public | BindingFlags.Instance | BindingFlags.IgnoreCase) is not { } option)
        {
            return name.All(char.IsAsciiLetter) ? $"The connection string has the unknown setting \"{name}\". Write it as {Example}." : Unreadable;
        }
        var type = option.PropertyType;
        var (value, wanted) = Type.GetTypeCode(type) switch
        {
            TypeCode.String => (text, ""),
            TypeCode.Boolean => (bool.TryParse(text, out var flag) ? flag : null, "true or false"),
            TypeCode.Int32 => (int.TryParse(text, CultureInfo.InvariantCulture, out var number) ? number : null, "a whole number"),
            TypeCode.Int64 => (long.TryParse(text, CultureInfo.InvariantCulture, out var number) ? number : null, "a whole number"),
            _ when type == typeof(TimeSpan) => (TimeSpans.Read(text), TimeSpans.Form),
            _ => ((object?)null, "set in code"),
        };
        if (value is null)
        {
            return $"{option.Name} in the connection string must be {wanted}.";
        }
        option.SetValue(this, value);
        return null;
    }
}
