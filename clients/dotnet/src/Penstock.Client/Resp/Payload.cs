using System.Text.Json;

namespace Penstock;

/// <summary>How jobs and events travel: as JSON, except that bytes are sent as they are.</summary>
internal static class Payload
{
    public static byte[] Write<T>(T value) => value as byte[] ?? JsonSerializer.SerializeToUtf8Bytes(value, JsonSerializerOptions.Web);

    /// <exception cref="JsonException">The payload is not a <typeparamref name="T"/>.</exception>
    public static T Read<T>(byte[] payload) =>
        typeof(T) == typeof(byte[]) ? (T)(object)payload : JsonSerializer.Deserialize<T>(payload, JsonSerializerOptions.Web)!;
}
