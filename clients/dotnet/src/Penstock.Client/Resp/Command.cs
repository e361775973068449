using System.Buffers;
using System.Buffers.Text;
using System.Text;

namespace Penstock;

/// <summary>A command being encoded, in a pooled buffer. It can be sent more than once until it is disposed.</summary>
internal sealed class Command : IDisposable
{
    // The server closes a connection that sends more, and every other call on it would fail too.
    private const int MaxArgumentSize = 16 << 20;
    private const int MaxSize = 64 << 20;
    private const int MaxArguments = 1 << 20;

    private const int MaxHeaderSize = 16;

    // Replacing a lone surrogate would let two different keys share one record.
    private static readonly UTF8Encoding StrictUtf8 = new(encoderShouldEmitUTF8Identifier: false, throwOnInvalidBytes: true);

    private byte[] _buffer = ArrayPool<byte>.Shared.Rent(256);
    private int _length;
    private int _count;

    public Command(string name)
    {
        Name = name;
        Add(name);
    }

    public string Name { get; }

    /// <summary>
    /// Receives a reply that arrives after the caller cancelled, so that a claim in it can be given back.
    /// It runs on the connection's reader and must not block.
    /// </summary>
    public Action<RespValue>? Unclaimed { get; set; }

    /// <summary>Is told when it turns out, after the caller has left, whether the command had its effect.</summary>
    public TaskCompletionSource? Settled { get; set; }

    /// <summary>Whether the server treats a repeat as it did the first, so that a lost reply may be asked for again.</summary>
    public bool Repeatable { get; init; }

    public Lane Lane { get; set; }

    /// <summary>Whether it takes MAXSIZE, with which the server answers LARGE in place of a large value.</summary>
    public bool Sizable { get; init; }

    public int Size => _length;

    /// <summary>Converts to whole milliseconds, rounded up.</summary>
    public static long Milliseconds(TimeSpan duration)
    {
        var (whole, rest) = Math.DivRem(duration.Ticks, TimeSpan.TicksPerMillisecond);
        return whole + Math.Sign(rest);
    }

    public Command Add(ReadOnlySpan<byte> argument)
    {
        argument.CopyTo(Reserve(argument.Length));
        return this;
    }

    public Command Add(string argument)
    {
        StrictUtf8.GetBytes(argument, Reserve(StrictUtf8.GetByteCount(argument)));
        return this;
    }

    public Command Add(long argument)
    {
        Span<byte> digits = stackalloc byte[20];
        Utf8Formatter.TryFormat(argument, digits, out var length);
        return Add(digits[..length]);
    }

    public Command Add(TimeSpan argument) => Add(Milliseconds(argument));

    public Command Flag(ReadOnlySpan<byte> word, bool set) => set ? Add(word) : this;

    public Command Option(ReadOnlySpan<byte> word, string? value) => string.IsNullOrEmpty(value) ? this : Add(word).Add(value);

    public Command Option(ReadOnlySpan<byte> word, long value) => value == 0 ? this : Add(word).Add(value);

    public Command Option(ReadOnlySpan<byte> word, TimeSpan value) => Option(word, Milliseconds(value));

    /// <summary>Adds a time in Unix milliseconds, rounded up. It is at least 1, since the server takes 0 for none.</summary>
    public Command Option(ReadOnlySpan<byte> word, DateTimeOffset? value) => value is { } time
        ? Option(word, Math.Clamp(Milliseconds(time - DateTimeOffset.UnixEpoch), 1, DateTimeOffset.MaxValue.ToUnixTimeMilliseconds()))
        : this;

    public Command AddAll(IEnumerable<string> arguments) => arguments.Aggregate(this, (command, argument) => command.Add(argument));

    public Command Each(ReadOnlySpan<byte> word, IEnumerable<string>? values)
    {
        foreach (var value in values ?? [])
        {
            Add(word).Add(value);
        }
        return this;
    }

    public void WriteTo(IBufferWriter<byte> output)
    {
        output.Advance(WriteHeader(output.GetSpan(MaxHeaderSize), '*', _count));
        output.Write(_buffer.AsSpan(0, _length));
    }

    public void Dispose()
    {
        ArrayPool<byte>.Shared.Return(_buffer);
        _buffer = [];
    }

    private Span<byte> Reserve(int size)
    {
        var needed = (long)_length + MaxHeaderSize + size + 2;
        if (size > MaxArgumentSize || needed > MaxSize || _count == MaxArguments)
        {
            throw new PenstockException(
                PenstockError.Invalid,
                $"{Name} is too large: an argument may hold 16 MiB, and a command 64 MiB in {MaxArguments} arguments.");
        }
        if (needed > _buffer.Length)
        {
            var larger = ArrayPool<byte>.Shared.Rent((int)needed);
            _buffer.AsSpan(0, _length).CopyTo(larger);
            ArrayPool<byte>.Shared.Return(_buffer);
            _buffer = larger;
        }

        var start = _length + WriteHeader(_buffer.AsSpan(_length), '$', size);
        "\r\n"u8.CopyTo(_buffer.AsSpan(start + size));
        _length = start + size + 2;
        _count++;
        return _buffer.AsSpan(start, size);
    }

    private static int WriteHeader(Span<byte> output, char type, int size)
    {
        output[0] = (byte)type;
        Utf8Formatter.TryFormat(size, output[1..], out var digits);
        "\r\n"u8.CopyTo(output[(1 + digits)..]);
        return digits + 3;
    }
}
