using System.Globalization;
using System.Text.Json;
using System.Text.RegularExpressions;

namespace Penstock;

/// <summary>Finds an idempotency key at an RFC 6901 pointer into a JSON body.</summary>
internal static partial class JsonKey
{
    private static readonly JsonDocumentOptions AsDeepAsGo = new() { MaxDepth = 10_000 };

    public static bool IsPointer(string text) => Pointer().IsMatch(text);

    public static KeyFault Find(ReadOnlyMemory<byte> body, string pointer, out string key)
    {
        key = "";
        try
        {
            using var document = JsonDocument.Parse(body, AsDeepAsGo);
            var value = pointer[1..].Split('/').Aggregate(document.RootElement, Child);
            if (value.ValueKind is not (JsonValueKind.String or JsonValueKind.Number))
            {
                return value.ValueKind is JsonValueKind.Undefined or JsonValueKind.Null ? KeyFault.Missing : KeyFault.WrongType;
            }
            key = value.ToString(); // a number as written, since a double would merge large IDs
            return IdempotencyKey.Check(key);
        }
        catch (JsonException)
        {
            return KeyFault.Missing;
        }
        catch (InvalidOperationException) // text that is no Unicode
        {
            return KeyFault.Malformed;
        }
    }

    private static JsonElement Child(JsonElement parent, string step) => parent.ValueKind switch
    {
        JsonValueKind.Object when parent.TryGetProperty(step.Replace("~1", "/").Replace("~0", "~"), out var member) => member,
        JsonValueKind.Array when int.TryParse(step, NumberStyles.None, CultureInfo.InvariantCulture, out var i) && i < parent.GetArrayLength() => parent[i],
        _ => default,
    };

    [GeneratedRegex(@"\A/([^~]|~[01])*\z")]
    private static partial Regex Pointer();
}
