using System.Buffers;

namespace Penstock;

/// <summary>Reads RESP2 replies. It remembers unfinished arrays, so a long reply is parsed once however it is split.</summary>
internal sealed class RespParser
{
    private const int MaxLineSize = 64 << 10;
    private const int MaxBulkSize = 64 << 20;
    private const int MaxArraySize = 1 << 24;
    private const int MaxDepth = 128;

    private readonly Stack<(RespValue[] Items, int Filled)> _outer = new();
    private RespValue[]? _items;
    private int _filled;

    /// <summary>Consumes what it can of the input, and reports whether that finished a reply.</summary>
    /// <exception cref="InvalidDataException">The input is not RESP.</exception>
    public bool TryRead(ref SequenceReader<byte> input, out RespValue reply)
    {
        while (TryReadElement(ref input, out reply))
        {
            if (reply.Kind == RespKind.Array && reply.AsArray() is RespValue[] { Length: > 0 } items)
            {
                Open(items);
            }
            else if (Place(ref reply))
            {
                return true;
            }
        }
        return false;
    }

    private void Open(RespValue[] items)
    {
        if (_items is not null)
        {
            Require(_outer.Count < MaxDepth, "arrays nested too deeply");
            _outer.Push((_items, _filled));
        }
        (_items, _filled) = (items, 0);
    }

    // Puts a finished value in the open array, and closes every array that this fills.
    private bool Place(ref RespValue value)
    {
        while (_items is not null)
        {
            _items[_filled++] = value;
            if (_filled < _items.Length)
            {
                return false;
            }
            value = new RespValue(RespKind.Array, _items);
            (_items, _filled) = _outer.TryPop(out var outer) ? outer : default;
        }
        return true;
    }

    private static bool TryReadElement(ref SequenceReader<byte> input, out RespValue value)
    {
        value = default;
        if (!input.TryReadTo(out ReadOnlySpan<byte> line, (byte)'\n'))
        {
            Require(input.Remaining <= MaxLineSize, "a line without end");
            return false;
        }
        Require(line.Length >= 2 && line[^1] == '\r', "a line without CRLF");

        var content = line[1..^1];
        switch ((char)line[0])
        {
            case '+':
                value = RespValue.Status(content.ToArray());
                return true;
            case '-':
                value = new RespValue(RespKind.Error, content.ToArray());
                return true;
            case ':':
                value = new RespValue(RespKind.Number, null, Number(content));
                return true;
            case '*' or '$' when content.SequenceEqual("-1"u8):
                return true;
            case '*':
                value = new RespValue(RespKind.Array, new RespValue[Size(content, MaxArraySize)]);
                return true;
            case '$':
                var size = Size(content, MaxBulkSize);
                if (input.Remaining < size + 2)
                {
                    input.Rewind(line.Length + 1);
                    return false;
                }
                value = new RespValue(RespKind.Text, ReadBulk(ref input, size));
                return true;
            default:
                throw NotResp($"the type byte 0x{line[0]:x2}");
        }
    }

    private static byte[] ReadBulk(ref SequenceReader<byte> input, int size)
    {
        var bytes = size == 0 ? [] : GC.AllocateUninitializedArray<byte>(size);
        input.TryCopyTo(bytes);
        input.Advance(size);
        Require(input.IsNext("\r\n"u8, advancePast: true), "a string longer than announced");
        return bytes;
    }

    private static long Number(ReadOnlySpan<byte> digits) =>
        RespValue.TryParse(digits, out var number) ? number : throw NotResp("a malformed number");

    private static int Size(ReadOnlySpan<byte> digits, int max) =>
        Number(digits) is >= 0 and var size && size <= max ? (int)size : throw NotResp("a length out of range");

    private static void Require(bool condition, string fault)
    {
        if (!condition)
        {
            throw NotResp(fault);
        }
    }

    private static InvalidDataException NotResp(string fault) => new($"The reply is not RESP: it has {fault}.");
}
