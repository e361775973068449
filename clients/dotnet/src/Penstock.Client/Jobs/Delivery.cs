using System.Text.Json;

namespace Penstock;

/// <summary>A job as the server hands it out. The receipt proves this delivery.</summary>
internal sealed record Delivery(string Id, string Receipt, int Attempt, byte[] Bytes)
{
    public static Delivery Read(RespValue row) => new(row[0].AsString(), row[1].AsString(), (int)row[2].AsInt64(), row[3].AsBytes());

    /// <exception cref="PermanentJobException">The payload is not a <typeparamref name="T"/>, which no retry can mend.</exception>
    public Job<T> As<T>()
    {
        try
        {
            return new Job<T>(Id, Attempt, Payload.Read<T>(Bytes));
        }
        catch (JsonException e)
        {
            throw new PermanentJobException($"The payload is not a {typeof(T).Name}: {e.Message}", e);
        }
    }
}
