using Microsoft.AspNetCore.Http;
using Microsoft.Win32.SafeHandles;

namespace Penstock;

/// <summary>Holds a body until the response has ended: in memory while there is room, and otherwise in a temporary file.</summary>
internal sealed class Spool(HttpContext context) : IDisposable
{
    private byte[] _tail = []; // what follows the file's bytes
    private int _count;
    private SafeFileHandle? _file;
    private long _filed;
    private (Pool.Hold Memory, Pool.Hold Disk)? _room;
    private Action? _onEvicted;

    public long Length => _filed + _count;

    /// <summary>Lets the file's room go to a client that has less, which the action is told of. Null takes that back.</summary>
    public void AllowEviction(Action? onEvicted)
    {
        _onEvicted = onEvicted;
        _room?.Disk.OnEvicted = onEvicted;
    }

    /// <summary>Appends the bytes if there is room. An answer that must be kept overdraws the pools instead, and never fails.</summary>
    public bool TryAppend(ReadOnlySpan<byte> bytes, bool keep)
    {
        var need = _count + bytes.Length;
        if (need > _tail.Length || _filed > 0)
        {
            var size = (int)Math.Clamp(_tail.Length * 3L / 2, need, Array.MaxLength);
            if (_filed > 0 || (size > InFlight.Small && !Room().Memory.Try(size)))
            {
                if (TrySpill(bytes, keep))
                {
                    return true;
                }
                if (!keep)
                {
                    return false;
                }
                size = need > _tail.Length ? size : _tail.Length;
                Room().Memory.Force(size);
            }
            Array.Resize(ref _tail, size);
        }
        bytes.CopyTo(_tail.AsSpan(_count));
        _count = need;
        return true;
    }

    /// <returns>How many bytes from the position on were copied, which is zero only at the end.</returns>
    public int Read(long position, Span<byte> destination)
    {
        if (position < _filed)
        {
            return RandomAccess.Read(_file!, destination[..(int)Math.Min(destination.Length, _filed - position)], position);
        }
        var rest = _tail.AsSpan(0, _count)[(int)Math.Min(position - _filed, _count)..];
        rest = rest[..Math.Min(rest.Length, destination.Length)];
        rest.CopyTo(destination);
        return rest.Length;
    }

    /// <summary>Gets the whole body with <paramref name="end"/> after it.</summary>
    public byte[] ToArray(ReadOnlySpan<byte> end)
    {
        var bytes = new byte[Length + end.Length];
        for (var at = 0; Read(at, bytes.AsSpan(at)) is > 0 and var read; at += read)
        {
        }
        end.CopyTo(bytes.AsSpan((int)Length));
        return bytes;
    }

    /// <summary>Empties the spool.</summary>
    public void Dispose()
    {
        _file?.Dispose();
        _room?.Memory.Dispose();
        _room?.Disk.Dispose();
        (_tail, _count, _file, _filed) = ([], 0, null, 0);
    }

    private (Pool.Hold Memory, Pool.Hold Disk) Room()
    {
        if (_room is null)
        {
            var client = InFlight.ClientOf(context);
            _room = (new(InFlight.Bodies, client), new(InFlight.Spill, client) { OnEvicted = _onEvicted });
            context.Response.RegisterForDispose(this);
        }
        return _room.Value;
    }

    private bool TrySpill(ReadOnlySpan<byte> bytes, bool keep)
    {
        var ((memory, disk), size) = (Room(), Length + bytes.Length);
        if (!keep && !disk.Try(size))
        {
            return false;
        }
        try
        {
            _file ??= File.OpenHandle(Path.GetTempFileName(), FileMode.Open, FileAccess.ReadWrite, FileShare.None, FileOptions.DeleteOnClose);
            RandomAccess.Write(_file, _tail.AsSpan(0, _count), _filed);
            RandomAccess.Write(_file, bytes, Length);
        }
        catch (Exception e) when (e is IOException or UnauthorizedAccessException)
        {
            disk.Force(_filed);
            return false;
        }
        (_tail, _count, _filed) = ([], 0, size);
        disk.Force(size);
        memory.Dispose();
        return true;
    }
}
