using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc.ApiExplorer;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Endpoint metadata that means nothing unless a certain middleware runs between routing and the endpoint.</summary>
internal interface INeedsMiddleware
{
    Type Middleware { get; }
}

/// <summary>Endpoint metadata that turns a middleware on, and may change its options for that endpoint.</summary>
internal interface IEndpointOptions<in TOptions> : INeedsMiddleware
{
    void Apply(TOptions options);
}

internal sealed record EndpointOptions<TOptions>(Type Middleware, Action<TOptions>? Configure) : IEndpointOptions<TOptions>
{
    public void Apply(TOptions options) => Configure?.Invoke(options);
}

/// <summary>Middleware that acts on an endpoint's metadata.</summary>
internal interface IEndpointMiddleware : IMiddleware
{
    /// <summary>Throws if the endpoint's settings are wrong.</summary>
    void Check(Endpoint endpoint);

    /// <summary>Adds the headers that it reads and the refusals that it gives to the description of an endpoint.</summary>
    void Describe(Endpoint endpoint, ApiDescription api);
}

/// <summary>Reads each endpoint's metadata once, into a plan for its requests.</summary>
internal abstract class EndpointMiddleware<TPlan> : IEndpointMiddleware
    where TPlan : class
{
    private static readonly Endpoint Unmatched = new(null, null, "for unmatched requests");

    private readonly ConditionalWeakTable<Endpoint, TPlan?> _plans = [];

    public void Check(Endpoint endpoint) => PlanFor(endpoint);

    public virtual void Describe(Endpoint endpoint, ApiDescription api)
    {
    }

    public Task InvokeAsync(HttpContext context, RequestDelegate next) =>
        PlanFor(context.GetEndpoint() ?? Unmatched) is { } plan ? InvokeAsync(context, next, plan) : next(context);

    /// <returns>Null for an endpoint that the middleware leaves alone.</returns>
    /// <exception cref="OptionsValidationException">The endpoint's settings are wrong.</exception>
    protected abstract TPlan? Plan(EndpointMetadataCollection metadata);

    protected abstract Task InvokeAsync(HttpContext context, RequestDelegate next, TPlan plan);

    protected TPlan? PlanFor(Endpoint endpoint)
    {
        if (_plans.TryGetValue(endpoint, out var plan))
        {
            return plan;
        }
        try
        {
            _plans.AddOrUpdate(endpoint, plan = Plan(endpoint.Metadata));
            return plan;
        }
        catch (OptionsValidationException e)
        {
            throw new OptionsValidationException(e.OptionsName, e.OptionsType, e.Failures.Select(f => $"Endpoint {endpoint.DisplayName}: {f}"));
        }
    }
}

internal static class EndpointMetadata
{
    /// <summary>Converts the property of an attribute, which cannot be a TimeSpan.</summary>
    public static TimeSpan? Seconds(this double? seconds) => seconds is { } value ? TimeSpan.FromSeconds(value) : null;

    /// <summary>Applies an endpoint's settings, outermost group first, to a copy of the application's.</summary>
    /// <returns>The options, or null if the endpoint has no such settings.</returns>
    public static TOptions? Configure<TOptions>(this EndpointMetadataCollection metadata, TOptions copy, Func<TOptions, ValidateOptionsResult> validate)
        where TOptions : class
    {
        var layers = metadata.GetOrderedMetadata<IEndpointOptions<TOptions>>();
        if (layers.Count == 0)
        {
            return null;
        }
        foreach (var layer in layers)
        {
            layer.Apply(copy);
        }
        validate(copy).ThrowIfFailed<TOptions>();
        return copy;
    }
}
