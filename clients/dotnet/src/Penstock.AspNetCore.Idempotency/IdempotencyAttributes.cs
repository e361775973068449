using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Runs a request that has an idempotency key at most once, and gives every retry the first answer.</summary>
/// <remarks>A property that is not set keeps the value of the controller, the group or the application.</remarks>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method)]
public sealed class RequireIdempotencyAttribute : Attribute, IEndpointOptions<IdempotencyOptions>
{
    private bool? _required;
    private double? _retention;
    private double? _lock;
    private double? _wait;
    private bool? _noFingerprint;
    private bool? _storeSuccess;
    private OnUnknown? _onUnknown;

    /// <inheritdoc cref="IdempotencyOptions.Required"/>
    public bool Required { get => _required ?? false; set => _required = value; }

    /// <summary>Sets <see cref="IdempotencyOptions.Retention"/>.</summary>
    public double RetentionSeconds { get => _retention ?? 0; set => _retention = value; }

    /// <summary>Sets <see cref="IdempotencyOptions.Lock"/>.</summary>
    public double LockSeconds { get => _lock ?? 0; set => _lock = value; }

    /// <summary>Sets <see cref="IdempotencyOptions.Wait"/>.</summary>
    public double WaitSeconds { get => _wait ?? 0; set => _wait = value; }

    /// <inheritdoc cref="IdempotencyOptions.OnUnknown"/>
    public OnUnknown OnUnknown { get => _onUnknown ?? default; set => _onUnknown = value; }

    /// <summary>Sets <see cref="IdempotencyOptions.KeyFromJson"/>.</summary>
    public string? KeyFromJson { get; set; }

    /// <inheritdoc cref="IdempotencyOptions.NoFingerprint"/>
    public bool NoFingerprint { get => _noFingerprint ?? false; set => _noFingerprint = value; }

    /// <summary>Whether to store by <see cref="IdempotencyOptions.StoreSuccess"/>, rather than by <see cref="IdempotencyOptions.StoreFinal"/>.</summary>
    public bool StoreSuccess { get => _storeSuccess ?? false; set => _storeSuccess = value; }

    Type INeedsMiddleware.Middleware => typeof(IdempotencyMiddleware);

    void IEndpointOptions<IdempotencyOptions>.Apply(IdempotencyOptions options)
    {
        options.Required = _required ?? options.Required;
        options.Retention = _retention.Seconds() ?? options.Retention;
        options.Lock = _lock.Seconds() ?? options.Lock;
        options.Wait = _wait.Seconds() ?? options.Wait;
        options.OnUnknown = _onUnknown ?? options.OnUnknown;
        options.KeyFromJson = KeyFromJson ?? options.KeyFromJson;
        options.NoFingerprint = _noFingerprint ?? options.NoFingerprint;
        options.ShouldStore = _storeSuccess switch { true => IdempotencyOptions.StoreSuccess, false => IdempotencyOptions.StoreFinal, null => options.ShouldStore };
    }
}

/// <summary>Exempts an endpoint from the idempotency of its controller or group.</summary>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method)]
public sealed class DisableIdempotencyAttribute : Attribute;
