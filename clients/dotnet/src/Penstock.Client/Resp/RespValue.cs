using System.Buffers.Text;
using System.Globalization;
using System.Text;

namespace Penstock;

/// <summary>The type of a <see cref="RespValue"/>.</summary>
public enum RespKind
{
    /// <summary>No value.</summary>
    Null,

    /// <summary>A simple or bulk string.</summary>
    Text,

    /// <summary>A 64-bit integer.</summary>
    Number,

    /// <summary>A list of values.</summary>
    Array,

    /// <summary>An error inside an array. An error that is the whole reply is thrown instead.</summary>
    Error,
}

/// <summary>A reply from the server. Reading it as a type that it is not throws <see cref="PenstockException"/>.</summary>
public readonly struct RespValue
{
    private readonly object? _content;
    private readonly long _number;

    internal RespValue(RespKind kind, object? content, long number = 0)
    {
        Kind = kind;
        _content = content;
        _number = number;
    }

    /// <summary>The type of the reply.</summary>
    public RespKind Kind { get; }

    /// <summary>Whether the reply is nil.</summary>
    public bool IsNull => Kind == RespKind.Null;

    /// <summary>Gets an element of an array.</summary>
    /// <param name="index">Its position, from zero.</param>
    public RespValue this[int index] => _content is RespValue[] items && (uint)index < (uint)items.Length
        ? items[index]
        : throw Mismatch($"an array with an element {index}");

    /// <summary>Gets the elements of an array.</summary>
    public IReadOnlyList<RespValue> AsArray() => _content as RespValue[] ?? throw Mismatch("an array");

    /// <summary>Gets the bytes of a string or error.</summary>
    public byte[] AsBytes() => _content as byte[] ?? throw Mismatch("a string");

    /// <summary>Gets a string or error as UTF-8 text.</summary>
    public string AsString() => Encoding.UTF8.GetString(AsBytes());

    /// <summary>Gets an integer, or a string that holds one.</summary>
    public long AsInt64() => Kind switch
    {
        RespKind.Number => _number,
        RespKind.Text when TryParse(AsBytes(), out var number) => number,
        _ => throw Mismatch("an integer"),
    };

    /// <inheritdoc/>
    public override string ToString() => Kind switch
    {
        RespKind.Null => "nil",
        RespKind.Number => _number.ToString(CultureInfo.InvariantCulture),
        RespKind.Array => $"[{string.Join(", ", AsArray())}]",
        _ => AsString(),
    };

    /// <summary>A simple string, which unlike a bulk string is never a user's value.</summary>
    internal static RespValue Status(byte[] line) => new(RespKind.Text, line, number: 1);

    /// <summary>Reads the line by which the server says that the next reply holds good only later.</summary>
    internal TimeSpan? AsDeferral() => _number == 1 && _content is byte[] line && line.AsSpan().StartsWith("DEFER "u8) && TryParse(line.AsSpan(6), out var ms)
        ? TimeSpan.FromMilliseconds(ms)
        : null;

    internal TimeSpan AsDuration() => TimeSpan.FromMilliseconds(AsInt64());

    internal bool Is(ReadOnlySpan<byte> word) => _content is byte[] bytes && word.SequenceEqual(bytes);

    internal static bool TryParse(ReadOnlySpan<byte> digits, out long number) =>
        Utf8Parser.TryParse(digits, out number, out var used) && used == digits.Length;

    private PenstockException Mismatch(string wanted) => PenstockException.Unexpected($"{Kind} in place of {wanted}");
}
