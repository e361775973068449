using System.Reflection;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Authentication;
using Microsoft.AspNetCore.Authorization;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Builder.Extensions;
using Microsoft.AspNetCore.Cors.Infrastructure;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.ResponseCaching;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Middleware that decides whether a request may be answered at all, even from a cache.</summary>
internal interface IAdmission;

/// <summary>Finds access checks that a stored answer would skip: the framework's behind Penstock, and Penstock's behind the framework's caches.</summary>
/// <remarks>
/// The framework keeps no list of a pipeline's middleware, and CORS leaves no mark on the builder. But each middleware holds
/// the delegate of the next, so following those reaches all that comes later, the trunk that a branch rejoins included.
/// </remarks>
internal static class PipelineOrder
{
    /// <summary>Checks what comes after one of Penstock's middleware.</summary>
    public static void Check(RequestDelegate next)
    {
        if (StepsFrom(next.Target).Select(CallThatAdds).FirstOrDefault(call => call is not null) is { } late)
        {
            throw new InvalidOperationException(
                $"app.{late}() comes after Penstock's middleware, which would answer requests without it. Call it before app.UsePenstock().");
        }
    }

    /// <summary>Checks what comes after each of the framework's caches in a whole pipeline.</summary>
    public static void CheckCaches(RequestDelegate pipeline, IServiceProvider services)
    {
        var apiKeys = services.GetRequiredService<IOptions<AuthenticationOptions>>().Value.SchemeMap.ContainsKey(PenstockApiKeyExtensions.Scheme);
        foreach (var cache in StepsFrom(pipeline.Target, intoMaps: true))
        {
            if (CallThatAddsCache(cache) is { } call
                && StepsFrom(cache, intoMaps: true).Any(step => step is IAdmission || (apiKeys && step is AuthorizationMiddleware)))
            {
                throw new InvalidOperationException(
                    $"app.{call}() comes before Penstock's limits, revocation or API keys, which its hits would skip. "
                    + "Call it after app.UseAuthorization() and app.UsePenstock().");
            }
        }
    }

    private static IEnumerable<object> StepsFrom(object? first, bool intoMaps = false)
    {
        var seen = new HashSet<object>(ReferenceEqualityComparer.Instance);
        var pending = new Queue<object?>([first]);
        while (pending.TryDequeue(out var step))
        {
            if (step is null || !seen.Add(step))
            {
                continue;
            }
            yield return step;
            foreach (var value in Fields(step).Select(field => field.GetValue(step)))
            {
                pending.Enqueue(value switch
                {
                    RequestDelegate later => later.Target,
                    MapOptions or MapWhenOptions when intoMaps => value,
                    _ => IsClosure(step) && IsStep(value) ? value : null,
                });
            }
        }
    }

    // The output cache's middleware is not public.
    private static string? CallThatAddsCache(object middleware) =>
        middleware is ResponseCachingMiddleware ? "UseResponseCaching"
        : middleware.GetType().FullName == "Microsoft.AspNetCore.OutputCaching.OutputCacheMiddleware" ? "UseOutputCache"
        : null;

    private static string? CallThatAdds(object middleware) => middleware switch
    {
        AuthenticationMiddleware => "UseAuthentication",
        AuthorizationMiddleware => "UseAuthorization",
        CorsMiddleware => "UseCors",
        _ => null,
    };

    // UseMiddleware wraps some middleware in a closure.
    private static bool IsStep(object? value) =>
        value is not null && (value is IAdmission || IsClosure(value) || Fields(value).Any(field => field.FieldType == typeof(RequestDelegate)));

    private static bool IsClosure(object value) => value.GetType().IsDefined(typeof(CompilerGeneratedAttribute));

    private static IEnumerable<FieldInfo> Fields(object value)
    {
        const BindingFlags Own = BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;
        for (var type = value.GetType(); type is not null; type = type.BaseType)
        {
            foreach (var field in type.GetFields(Own))
            {
                yield return field;
            }
        }
    }
}
