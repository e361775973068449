using System.Text;

namespace Penstock;

/// <summary>Percent-escapes the parts of a key, so that they cannot run into each other or form a hash tag.</summary>
internal static class KeyPart
{
    private static readonly UTF8Encoding StrictUtf8 = new(encoderShouldEmitUTF8Identifier: false, throwOnInvalidBytes: true);

    public static string Escape(string? part)
    {
        if (string.IsNullOrEmpty(part))
        {
            return "";
        }

        // Escaping would replace a lone surrogate, and so give two different parts one key. This throws on one.
        _ = StrictUtf8.GetByteCount(part);
        return Uri.EscapeDataString(part);
    }
}
