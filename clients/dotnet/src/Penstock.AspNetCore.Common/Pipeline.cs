using System.Collections.Concurrent;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Routing;
using Microsoft.AspNetCore.Routing.Matching;
using Microsoft.Extensions.DependencyInjection;

namespace Penstock;

/// <summary>A feature of a request that one middleware made itself. The others leave it alone until that one removes this.</summary>
internal sealed record SkipTo(Type Middleware);

/// <summary>Makes metadata of the framework stand for Penstock's.</summary>
internal interface IMetadataAlias
{
    INeedsMiddleware? Of(EndpointMetadataCollection metadata);
}

/// <summary>The middleware that the application uses. It sees to it that no endpoint only looks protected.</summary>
internal sealed class Pipeline(IEnumerable<IMetadataAlias> aliases)
{
    private readonly ConcurrentDictionary<Type, IEndpointMiddleware> _used = new();
    private bool _repeated;

    public IEnumerable<IEndpointMiddleware> Used => _used.Values;

    /// <summary>Adds middleware that its package has registered as a singleton.</summary>
    public static IApplicationBuilder Use<T>(IApplicationBuilder app, string registration)
        where T : class, IEndpointMiddleware
    {
        ArgumentNullException.ThrowIfNull(app);
        var middleware = app.ApplicationServices.GetService<T>()
            ?? throw new InvalidOperationException($"Call services.AddPenstock(...) or services.AddPenstockCore(...).{registration}() first.");
        var pipeline = app.ApplicationServices.GetRequiredService<Pipeline>();
        pipeline._repeated |= !pipeline._used.TryAdd(typeof(T), middleware);
        if (!app.Properties.TryAdd(typeof(T).FullName!, true))
        {
            throw new InvalidOperationException($"{typeof(T).Name} is in the pipeline already, and would act twice on each request.");
        }

        return app.Use(next =>
        {
            PipelineOrder.Check(next);
            return context =>
            {
                if (context.IsErrorPage() || (context.Features.Get<SkipTo>() is { } skip && skip.Middleware != typeof(T)))
                {
                    return next(context);
                }
                if (context.GetEndpoint() is null)
                {
                    context.Items[typeof(T)] = null;
                }
                return pipeline._repeated ? InvokeOnceAsync(middleware, context, next) : middleware.InvokeAsync(context, next);
            };
        });
    }

    /// <summary>Adds metadata to endpoints, or fails if nothing could act on it.</summary>
    public static TBuilder Require<TBuilder>(TBuilder builder, INeedsMiddleware metadata)
        where TBuilder : IEndpointConventionBuilder
    {
        ArgumentNullException.ThrowIfNull(builder);
        builder.Add(endpoint => endpoint.Metadata.Add(
            endpoint.ApplicationServices.GetService<Pipeline>() is null ? throw Misplaced(endpoint.DisplayName) : metadata));
        return builder;
    }

    public IEnumerable<INeedsMiddleware> NeedsOf(EndpointMetadataCollection metadata) =>
        aliases.Select(alias => alias.Of(metadata)).OfType<INeedsMiddleware>().Concat(metadata.GetOrderedMetadata<INeedsMiddleware>());

    public bool Uses<T>() => _used.ContainsKey(typeof(T));

    // A branch may rejoin a pipeline that has the middleware too. Acting again, it would charge twice or wait for itself.
    private static async Task InvokeOnceAsync(IEndpointMiddleware middleware, HttpContext context, RequestDelegate next)
    {
        if (!context.Items.TryAdd(middleware, null))
        {
            await next(context);
            return;
        }
        try
        {
            await middleware.InvokeAsync(context, next);
        }
        finally
        {
            context.Items.Remove(middleware);
        }
    }

    // Routing runs such an endpoint itself. The framework's metadata for it is not public.
    private static bool IsShortCircuited(Endpoint endpoint) => endpoint.Metadata.Any(item => item.GetType().Name == "ShortCircuitMetadata");

    private static InvalidOperationException Misplaced(string? endpoint) => new(
        $"The endpoint {endpoint} asks for Penstock middleware that would not run. "
        + "Call services.AddPenstock(...), and app.UsePenstock() after any app.UseRouting().");

    /// <summary>Stops the start if an endpoint has wrong settings, or asks for middleware that is not in use or that a cache would skip.</summary>
    internal sealed class StartCheck(Pipeline pipeline, PenstockClient client) : IStartupFilter
    {
        public Action<IApplicationBuilder> Configure(Action<IApplicationBuilder> next) => app =>
        {
            next(app.Use(whole =>
            {
                PipelineOrder.CheckCaches(whole, app.ApplicationServices);
                return whole;
            }));
            var endpoints = app.ApplicationServices.GetService<EndpointDataSource>()?.Endpoints ?? [];
            IgnoredAttributes.Check(app.ApplicationServices, endpoints);
            foreach (var endpoint in endpoints)
            {
                foreach (var need in pipeline.NeedsOf(endpoint.Metadata))
                {
                    if (IsShortCircuited(endpoint))
                    {
                        throw new InvalidOperationException($"The endpoint {endpoint.DisplayName} asks for Penstock middleware, which ShortCircuit() skips.");
                    }
                    (pipeline._used.GetValueOrDefault(need.Middleware) ?? throw Misplaced(endpoint.DisplayName)).Check(endpoint);
                }
            }

            // Connecting within the first request could outlast a limit's deadline, and pass for an outage.
            client.Forget(() => client.PingAsync());
        };
    }

    /// <summary>Fails a request that is routed to such an endpoint only after the middleware has let it by.</summary>
    internal sealed class OrderCheck(Pipeline pipeline) : MatcherPolicy, IEndpointSelectorPolicy
    {
        public override int Order => int.MaxValue;

        public bool AppliesToEndpoints(IReadOnlyList<Endpoint> endpoints) =>
            endpoints.Any(endpoint => pipeline.NeedsOf(endpoint.Metadata).Any());

        public Task ApplyAsync(HttpContext httpContext, CandidateSet candidates)
        {
            if (httpContext.Features.Get<IItemsFeature>()?.Items is not { Count: > 0 } passed || httpContext.IsErrorPage())
            {
                return Task.CompletedTask;
            }
            for (var i = 0; i < candidates.Count; i++)
            {
                if (candidates.IsValidCandidate(i)
                    && pipeline.NeedsOf(candidates[i].Endpoint.Metadata).Any(need => passed.ContainsKey(need.Middleware)))
                {
                    throw Misplaced(candidates[i].Endpoint.DisplayName);
                }
            }
            return Task.CompletedTask;
        }
    }
}
