using System.Globalization;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>How requests take turns on a resource.</summary>
public sealed partial class LockOptions
{
    /// <summary>How long a request waits for its turn before it gets a 409. The default is 10 seconds.</summary>
    public TimeSpan Wait { get; set; } = TimeSpan.FromSeconds(10);

    /// <summary>How long a dead instance keeps the resource locked. The default is 30 seconds.</summary>
    public TimeSpan Ttl { get; set; } = LeaseTerms.DefaultTtl;

    /// <summary>Zero, the default, for one request at a time. Otherwise how many may share the resource.</summary>
    public int Holders { get; set; }

    internal string Template { get; private set; } = "";

    internal Func<HttpContext, string?>? KeySelector { get; private set; }

    internal LockOptions CopyFor(string template, Func<HttpContext, string?>? keySelector)
    {
        var copy = (LockOptions)MemberwiseClone();
        (copy.Template, copy.KeySelector) = (template, keySelector);
        return copy;
    }

    /// <returns>Nothing if the request lacks one of the template's route values.</returns>
    internal string? KeyOf(HttpContext context, bool plain)
    {
        if (KeySelector is not null)
        {
            return KeySelector(context);
        }
        var complete = true;
        var key = Placeholder().Replace(Template, match =>
        {
            var value = Convert.ToString(context.Request.RouteValues[match.Groups[1].Value], CultureInfo.InvariantCulture) ?? "";
            complete &= value.Length > 0;
            return plain ? Spelling.Plain(value) : value;
        });
        return complete ? key : null;
    }

    internal ValidateOptionsResult Validate() => new Checks()
        .That(
            !Placeholder().Replace(Template, "").AsSpan().ContainsAny('{', '}'),
            $"The key must have braces only around names, as in order:{{id}}, and is \"{Template}\".")
        .Between(Wait, TimeSpan.Zero, TimeSpan.FromDays(1))
        .Ttl(Ttl)
        .That(Holders >= 0, "Holders must not be negative.")
        .Result;

    [GeneratedRegex(@"\{([^{}]+)\}")]
    private static partial Regex Placeholder();
}
