using System.Text.Json;
using System.Text.Unicode;

namespace Penstock;

/// <summary>
/// Rewrites JSON without white space and with the members of each object in order. Strings and numbers stay as written:
/// decoding them would lose differences, such as those between integers above 2^53.
/// </summary>
internal sealed class CanonicalJson
{
    private const int MaxDepth = 128;

    private readonly byte[] _text;
    private readonly List<Member> _members = []; // of every object that is open, outermost first
    private readonly Comparer<Member> _byName;
    private byte[] _scratch = [];
    private int _length;

    private CanonicalJson(int capacity)
    {
        _text = GC.AllocateUninitializedArray<byte>(capacity);

        // Members with one name keep their order, since it decides which one wins.
        _byName = Comparer<Member>.Create((a, b) => Name(a).SequenceCompareTo(Name(b)) is not 0 and var order ? order : a.Start - b.Start);
    }

    /// <returns>False unless the body is one JSON value, in valid UTF-8 and not nested too deeply.</returns>
    public static bool TryCreate(ReadOnlySpan<byte> body, out ReadOnlySpan<byte> canonical)
    {
        canonical = default;
        if (body.IsEmpty || !Utf8.IsValid(body))
        {
            return false;
        }
        try
        {
            var reader = new Utf8JsonReader(body, new JsonReaderOptions { MaxDepth = MaxDepth });
            var json = new CanonicalJson(body.Length);
            reader.Read();
            json.CopyValue(ref reader);
            canonical = json._text.AsSpan(0, json._length);
            return !reader.Read();
        }
        catch (JsonException)
        {
            return false;
        }
    }

    private void CopyValue(ref Utf8JsonReader reader)
    {
        switch (reader.TokenType)
        {
            case JsonTokenType.StartObject:
                CopyObject(ref reader);
                break;
            case JsonTokenType.StartArray:
                CopyArray(ref reader);
                break;
            case JsonTokenType.String or JsonTokenType.PropertyName:
                Write("\""u8).Write(reader.ValueSpan).Write("\""u8);
                break;
            default:
                Write(reader.ValueSpan);
                break;
        }
    }

    private void CopyArray(ref Utf8JsonReader reader)
    {
        var first = Write("["u8)._length;
        while (reader.Read() && reader.TokenType != JsonTokenType.EndArray)
        {
            Write(_length > first ? ","u8 : []).CopyValue(ref reader);
        }
        Write("]"u8);
    }

    private void CopyObject(ref Utf8JsonReader reader)
    {
        var (first, outer) = (Write("{"u8)._length, _members.Count);
        while (reader.Read() && reader.TokenType != JsonTokenType.EndObject)
        {
            var (start, nameLength) = (Write(_length > first ? ","u8 : [])._length, reader.ValueSpan.Length);
            CopyValue(ref reader);
            reader.Read();
            Write(":"u8).CopyValue(ref reader);
            _members.Add(new Member(start, nameLength, _length));
        }
        if (_members.Count - outer > 1)
        {
            Reorder(first, outer);
        }
        _members.RemoveRange(outer, _members.Count - outer);
        Write("}"u8);
    }

    // Rewrites the text from first, which holds the members from outer on.
    private void Reorder(int first, int outer)
    {
        _members.Sort(outer, _members.Count - outer, _byName);
        if (_scratch.Length == 0)
        {
            _scratch = GC.AllocateUninitializedArray<byte>(_text.Length);
        }
        _text.AsSpan(first.._length).CopyTo(_scratch.AsSpan(first));
        _length = first;
        for (var i = outer; i < _members.Count; i++)
        {
            Write(i > outer ? ","u8 : []).Write(_scratch.AsSpan(_members[i].Start.._members[i].End));
        }
    }

    private CanonicalJson Write(ReadOnlySpan<byte> bytes)
    {
        bytes.CopyTo(_text.AsSpan(_length));
        _length += bytes.Length;
        return this;
    }

    private ReadOnlySpan<byte> Name(Member member) => _text.AsSpan(member.Start + 1, member.NameLength);

    private readonly record struct Member(int Start, int NameLength, int End);
}
