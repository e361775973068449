using System.Buffers;
using System.Buffers.Binary;
using System.Security.Cryptography;
using System.Text;

namespace Penstock;

/// <summary>The shared format's building blocks: big-endian counts, and fields, which are bytes after their length.</summary>
internal static class Fields
{
    public static void WriteCount(this IBufferWriter<byte> output, int count)
    {
        BinaryPrimitives.WriteInt32BigEndian(output.GetSpan(sizeof(int)), count);
        output.Advance(sizeof(int));
    }

    public static void WriteField(this IBufferWriter<byte> output, string text)
    {
        output.WriteCount(Encoding.UTF8.GetByteCount(text));
        Encoding.UTF8.GetBytes(text, output);
    }
}

/// <summary>The SHA-256 of a sequence of fields.</summary>
internal sealed class Digest : IDisposable
{
    private readonly IncrementalHash _hash = IncrementalHash.CreateHash(HashAlgorithmName.SHA256);

    public Digest Add(string field) => Add(Encoding.UTF8.GetBytes(field));

    public Digest Add(ReadOnlySpan<byte> field)
    {
        AddLength(field.Length);
        _hash.AppendData(field);
        return this;
    }

    /// <summary>Adds the bytes between two positions of a seekable stream as one field.</summary>
    public Digest Add(Stream source, long start, long end)
    {
        AddLength(checked((int)(end - start)));
        var buffer = new byte[Math.Min(end - start, 64 << 10)];
        for (source.Position = start; start < end; start += buffer.Length)
        {
            var chunk = buffer.AsSpan(0, (int)Math.Min(end - start, buffer.Length));
            source.ReadExactly(chunk);
            _hash.AppendData(chunk);
        }
        return this;
    }

    public string ToHex() => Convert.ToHexStringLower(_hash.GetHashAndReset());

    public void Dispose() => _hash.Dispose();

    private void AddLength(int length)
    {
        Span<byte> bytes = stackalloc byte[sizeof(int)];
        BinaryPrimitives.WriteInt32BigEndian(bytes, length);
        _hash.AppendData(bytes);
    }
}
