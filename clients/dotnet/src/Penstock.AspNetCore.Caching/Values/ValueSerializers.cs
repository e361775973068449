using System.Buffers;
using System.Collections.Concurrent;
using System.Reflection;
using System.Text.Json;
using System.Text.Json.Serialization.Metadata;
using Microsoft.Extensions.Caching.Hybrid;
using Microsoft.Extensions.DependencyInjection;

namespace Penstock;

/// <summary>Finds each type's serializer: a registered one, or the last registered factory's, or else JSON.</summary>
internal sealed class ValueSerializers(IServiceProvider services)
{
    // Fields are included, or a tuple would come back empty.
    private static readonly JsonSerializerOptions JsonOptions = new(JsonSerializerDefaults.Web)
    {
        IncludeFields = true,
        TypeInfoResolver = new DefaultJsonTypeInfoResolver { Modifiers = { UsePrivateSetters } },
    };

    private readonly ConcurrentDictionary<Type, object> _known = new();

    public byte[] Encode<T>(T value)
    {
        var output = new ArrayBufferWriter<byte>();
        For<T>().Serialize(value, output);
        return output.WrittenSpan.ToArray();
    }

    /// <returns>False for bytes that do not decode, as after a change of the type.</returns>
    public bool TryDecode<T>(byte[]? bytes, out T value)
    {
        value = default!;
        try
        {
            if (bytes is not null)
            {
                value = For<T>().Deserialize(new ReadOnlySequence<byte>(bytes));
            }
            return bytes is not null;
        }
        catch (Exception e) when (e is JsonException or FormatException or InvalidDataException)
        {
            return false;
        }
    }

    // JSON writes such a property, and would silently not read it back.
    private static void UsePrivateSetters(JsonTypeInfo type)
    {
        foreach (var property in type.Properties)
        {
            if (property is { Get: not null, Set: null, AttributeProvider: PropertyInfo { CanWrite: true } member })
            {
                property.Set = member.SetValue;
            }
        }
    }

    private IHybridCacheSerializer<T> For<T>() => (IHybridCacheSerializer<T>)_known.GetOrAdd(typeof(T), static (_, self) => self.Find<T>(), this);

    private IHybridCacheSerializer<T> Find<T>() =>
        services.GetService<IHybridCacheSerializer<T>>()
        ?? services.GetServices<IHybridCacheSerializerFactory>()
            .Select(factory => factory.TryCreateSerializer<T>(out var serializer) ? serializer : null)
            .LastOrDefault(serializer => serializer is not null)
        ?? new Json<T>();

    private sealed class Json<T> : IHybridCacheSerializer<T>
    {
        public T Deserialize(ReadOnlySequence<byte> source) => JsonSerializer.Deserialize<T>(source.FirstSpan, JsonOptions)!;

        public void Serialize(T value, IBufferWriter<byte> target)
        {
            using var writer = new Utf8JsonWriter(target);
            JsonSerializer.Serialize(writer, value, JsonOptions);
        }
    }
}
