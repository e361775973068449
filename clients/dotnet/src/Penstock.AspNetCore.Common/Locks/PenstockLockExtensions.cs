using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Penstock;

namespace Microsoft.AspNetCore.Builder;

/// <summary>Lets one request at a time work on a resource, across every instance.</summary>
public static class PenstockLockExtensions
{
    /// <summary>Adds the services of the middleware, and sets the options that endpoints start from.</summary>
    public static PenstockBuilder AddLocks(this PenstockBuilder builder, Action<LockOptions>? configure = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Services.AddChecked(static options => options.Validate(), configure);
        builder.Services.TryAddSingleton<LockMiddleware>();
        return builder;
    }

    /// <summary>Adds the middleware. It belongs after routing and idempotency, so that a replay takes no lock.</summary>
    public static IApplicationBuilder UsePenstockLocks(this IApplicationBuilder app) => Pipeline.Use<LockMiddleware>(app, nameof(AddLocks));

    /// <summary>Holds a lock until the handler returns. Its loss cancels <see cref="HttpContext.RequestAborted"/>.</summary>
    /// <param name="builder">An endpoint or a group.</param>
    /// <param name="key">A template such as <c>order:{id}</c>. Other spellings of a route value, such as 07 for 7, take turns too.</param>
    /// <param name="configure">Changes the options for this lock.</param>
    public static TBuilder RequireLock<TBuilder>(this TBuilder builder, string key, Action<LockOptions>? configure = null)
        where TBuilder : IEndpointConventionBuilder
    {
        ArgumentException.ThrowIfNullOrEmpty(key);
        return Pipeline.Require(builder, new LockMetadata(key, null, configure));
    }

    /// <summary>Holds a lock whose key is computed, as for a resource with several names.</summary>
    /// <param name="builder">An endpoint or a group.</param>
    /// <param name="keySelector">Names the resource. A request for which it names none gets a 500.</param>
    /// <param name="configure">Changes the options for this lock.</param>
    public static TBuilder RequireLock<TBuilder>(this TBuilder builder, Func<HttpContext, string?> keySelector, Action<LockOptions>? configure = null)
        where TBuilder : IEndpointConventionBuilder
    {
        ArgumentNullException.ThrowIfNull(keySelector);
        return Pipeline.Require(builder, new LockMetadata("", keySelector, configure));
    }

    /// <summary>Gets the fence of the request's lock, which is greater than that of every earlier holder.</summary>
    /// <param name="context">The request.</param>
    /// <param name="key">Which lock, such as <c>order:7</c>, if the request holds several.</param>
    /// <exception cref="InvalidOperationException">The request holds no such lock, or several and no key was given.</exception>
    public static long GetFence(this HttpContext context, string? key = null)
    {
        ArgumentNullException.ThrowIfNull(context);
        return context.Features.Get<HeldLocks>() is { } locks && locks.Where(held => key is null ? locks.Named.Contains(held.Key) : held.Key == key).ToList() is [var only]
            ? only.Value.Fence
            : throw new InvalidOperationException("The request holds no such lock. Call RequireLock, and give the key if there are several.");
    }
}

/// <summary>Lets one request at a time work on a resource, across every instance.</summary>
/// <remarks>A property that is not set keeps the value of the application.</remarks>
/// <param name="key">A template such as <c>order:{id}</c>. Other spellings of a route value, such as 07 for 7, take turns too.</param>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method, AllowMultiple = true)]
public sealed class RequireLockAttribute(string key) : Attribute, ILockMetadata
{
    private double? _wait;
    private double? _ttl;
    private int? _holders;

    /// <summary>The template of the lock's key.</summary>
    public string Key { get; } = string.IsNullOrEmpty(key) ? throw new ArgumentException("A lock needs a key.", nameof(key)) : key;

    /// <summary>Sets <see cref="LockOptions.Wait"/>.</summary>
    public double WaitSeconds { get => _wait ?? 0; set => _wait = value; }

    /// <summary>Sets <see cref="LockOptions.Ttl"/>.</summary>
    public double TtlSeconds { get => _ttl ?? 0; set => _ttl = value; }

    /// <inheritdoc cref="LockOptions.Holders"/>
    public int Holders { get => _holders ?? 0; set => _holders = value; }

    Type INeedsMiddleware.Middleware => typeof(LockMiddleware);

    LockOptions ILockMetadata.Apply(LockOptions defaults)
    {
        var options = defaults.CopyFor(Key, null);
        options.Wait = _wait.Seconds() ?? options.Wait;
        options.Ttl = _ttl.Seconds() ?? options.Ttl;
        options.Holders = _holders ?? options.Holders;
        return options;
    }
}
