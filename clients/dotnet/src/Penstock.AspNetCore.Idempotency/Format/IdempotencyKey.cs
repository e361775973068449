using System.Buffers;
using System.Text;
using System.Text.RegularExpressions;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>Why a client's key was not accepted.</summary>
internal enum KeyFault
{
    None,
    Missing,
    Empty,
    Repeated,
    TooLong,
    Malformed,
    WrongType,
}

/// <summary>Reads a client's idempotency key, and derives the store's from it.</summary>
internal static partial class IdempotencyKey
{
    private const int MaxLength = 255;

    public static string Scoped(Identity identity, string key) =>
        $"penstock:idem:{KeyPart.Escape(identity.Tenant)}:{KeyPart.Escape(identity.Caller)}:{KeyPart.Escape(key)}";

    /// <summary>Reads the lines of a header, whose key may be a quoted string, whose parameters are ignored, or bare.</summary>
    public static KeyFault Parse(StringValues lines, out string key)
    {
        key = lines.Count == 1 ? (lines[0] ?? "").Trim(' ', '\t') : "";
        var fault = lines.Count switch
        {
            0 => KeyFault.Missing,
            > 1 => KeyFault.Repeated,
            _ when key.StartsWith('"') => Unquote(ref key),
            _ when key.Contains(", ", StringComparison.Ordinal) => KeyFault.Repeated, // lines that an intermediary has joined
            _ => KeyFault.None,
        };
        return fault == KeyFault.None ? Check(key) : fault;
    }

    public static KeyFault Check(ReadOnlySpan<char> key)
    {
        var length = 0;
        for (; !key.IsEmpty; length++)
        {
            if (Rune.DecodeFromUtf16(key, out var rune, out var used) != OperationStatus.Done || rune.Value is < 0x20 or 0x7f)
            {
                return KeyFault.Malformed;
            }
            key = key[used..];
        }
        return length switch
        {
            0 => KeyFault.Empty,
            > MaxLength => KeyFault.TooLong,
            _ => KeyFault.None,
        };
    }

    public static string Describe(KeyFault fault) => fault switch
    {
        KeyFault.Empty => "the key is empty",
        KeyFault.WrongType => "the key is neither a string nor a number",
        KeyFault.Repeated => "the key is given more than once",
        KeyFault.TooLong => $"the key is longer than {MaxLength} characters",
        _ => "the key has broken quoting, a control character or invalid UTF-8",
    };

    // Those of a structured-field item (RFC 9651), whatever their values.
    [GeneratedRegex("""^(?>; *[a-z*][a-z0-9_.*-]*(=(%?"([^"\\]|\\.)*"|[^ \t",;]+))?)+""", RegexOptions.ExplicitCapture)]
    private static partial Regex Parameters();

    private static KeyFault Unquote(ref string key)
    {
        var text = new StringBuilder(key.Length);
        for (var i = 1; i < key.Length; i++)
        {
            if (key[i] == '"')
            {
                if (Parameters().Replace(key[(i + 1)..], "").TrimStart(' ', '\t') is [var next, ..])
                {
                    return next == ',' ? KeyFault.Repeated : KeyFault.Malformed;
                }
                key = text.ToString();
                return KeyFault.None;
            }
            if (key[i] == '\\' && (++i == key.Length || key[i] is not ('"' or '\\')))
            {
                break;
            }
            text.Append(key[i]);
        }
        return KeyFault.Malformed;
    }
}
