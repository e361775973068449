using System.Text;

namespace Penstock;

/// <summary>The words by which the server knows the members of an enum, in the order of their values.</summary>
internal sealed class Words<T>(params string[] words)
    where T : struct, Enum
{
    private readonly T[] _values = Enum.GetValues<T>();
    private readonly byte[][] _words = Array.ConvertAll(words, Encoding.ASCII.GetBytes);

    public ReadOnlySpan<byte> this[T value] => Array.IndexOf(_values, value) is >= 0 and var index
        ? _words[index]
        : throw new ArgumentOutOfRangeException(nameof(value), value, $"There is no such {typeof(T).Name}.");

    public T Read(RespValue word)
    {
        for (var i = 0; i < _words.Length; i++)
        {
            if (word.Is(_words[i]))
            {
                return _values[i];
            }
        }
        throw PenstockException.Unexpected($"\"{word}\" in place of a {typeof(T).Name}");
    }
}
