using System.Buffers;
using System.Buffers.Binary;
using System.Text;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>An HTTP answer in the form that every implementation stores and replays.</summary>
internal sealed record StoredResponse(int Status, IHeaderDictionary Headers, ReadOnlyMemory<byte> Body)
{
    public const int MaxSize = 4 << 20;

    private const int PrefixSize = 7;

    public IHeaderDictionary? Trailers { get; init; }

    /// <summary>Marks an answer that was sent but did not fit. Only its status is kept.</summary>
    public bool TooLarge { get; init; }

    private static ReadOnlySpan<byte> Magic => "PSR1"u8;

    /// <returns>The response, whose body aliases the data, or null if that is not a response of this version.</returns>
    public static StoredResponse? Parse(ReadOnlyMemory<byte> data)
    {
        var rest = data.Span;
        if (rest.Length < PrefixSize || !rest.StartsWith(Magic) || rest[4] > 1)
        {
            return null;
        }
        var (tooLarge, status) = (rest[4] == 1, BinaryPrimitives.ReadUInt16BigEndian(rest[5..]));
        rest = rest[PrefixSize..];
        if (status is < 100 or > 999 || !TryReadLines(ref rest, out var headers) || !TryReadLines(ref rest, out var trailers))
        {
            return null;
        }
        return new StoredResponse(status, headers, data[^rest.Length..]) { Trailers = trailers, TooLarge = tooLarge };
    }

    public ReadOnlyMemory<byte> Encode()
    {
        var output = new ArrayBufferWriter<byte>(256 + Body.Length);
        output.Write(Magic);
        output.Write([(byte)(TooLarge ? 1 : 0), (byte)(Status >> 8), (byte)Status]);
        WriteLines(output, TooLarge ? null : Headers);
        WriteLines(output, TooLarge ? null : Trailers);
        output.Write(TooLarge ? [] : Body.Span);
        return output.WrittenMemory;
    }

    private static void WriteLines(ArrayBufferWriter<byte> output, IHeaderDictionary? headers)
    {
        if (headers is null or { Count: 0 })
        {
            output.WriteCount(0);
            return;
        }
        output.WriteCount(headers.Sum(header => header.Value.Count));
        foreach (var (name, values) in headers.Select(h => (Name: h.Key.ToLowerInvariant(), h.Value)).OrderBy(h => h.Name, StringComparer.Ordinal))
        {
            foreach (var value in values)
            {
                output.WriteField(name);
                output.WriteField(value ?? "");
            }
        }
    }

    private static bool TryReadLines(ref ReadOnlySpan<byte> rest, out IHeaderDictionary headers)
    {
        headers = new HeaderDictionary();
        if (!TryReadCount(ref rest, out var lines))
        {
            return false;
        }
        for (; lines > 0; lines--)
        {
            if (!TryReadField(ref rest, out var name) || !TryReadField(ref rest, out var value))
            {
                return false;
            }
            headers[name] = StringValues.Concat(headers[name], value);
        }
        return true;
    }

    private static bool TryReadField(ref ReadOnlySpan<byte> rest, out string field)
    {
        field = "";
        if (!TryReadCount(ref rest, out var length))
        {
            return false;
        }
        field = Encoding.UTF8.GetString(rest[..length]);
        rest = rest[length..];
        return true;
    }

    // Neither a length nor a number of lines can exceed the bytes that follow it.
    private static bool TryReadCount(ref ReadOnlySpan<byte> rest, out int count)
    {
        if (!BinaryPrimitives.TryReadInt32BigEndian(rest, out count))
        {
            return false;
        }
        rest = rest[sizeof(int)..];
        return count >= 0 && count <= rest.Length;
    }
}
