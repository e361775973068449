using System.Globalization;

namespace Penstock;

/// <summary>An argument of a raw command. Strings, bytes and numbers convert to it implicitly.</summary>
public readonly struct RespArgument
{
    private readonly string? _text;
    private readonly ReadOnlyMemory<byte> _bytes;

    private RespArgument(string text) => _text = text ?? throw new ArgumentNullException(nameof(text));

    private RespArgument(ReadOnlyMemory<byte> bytes) => _bytes = bytes;

    /// <summary>Sends text as UTF-8.</summary>
    public static implicit operator RespArgument(string text) => new(text);

    /// <summary>Sends bytes as they are.</summary>
    public static implicit operator RespArgument(byte[] bytes) => new(bytes ?? throw new ArgumentNullException(nameof(bytes)));

    /// <summary>Sends bytes as they are.</summary>
    public static implicit operator RespArgument(ReadOnlyMemory<byte> bytes) => new(bytes);

    /// <summary>Sends an integer in decimal.</summary>
    public static implicit operator RespArgument(long number) => new(number.ToString(CultureInfo.InvariantCulture));

    /// <summary>Sends a number in the shortest form that reads back the same.</summary>
    public static implicit operator RespArgument(double number) => new(number.ToString("R", CultureInfo.InvariantCulture));

    internal bool IsWord => _text is [var first, ..] && char.IsAsciiLetter(first);

    internal bool Is(string word) => word.Equals(_text, StringComparison.OrdinalIgnoreCase);

    internal Command AddTo(Command command) => _text is null ? command.Add(_bytes.Span) : command.Add(_text);
}
