using System.Reflection;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Authentication;
using Microsoft.AspNetCore.Authorization;
using Microsoft.AspNetCore.Cors.Infrastructure;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Finds the framework's access checks behind Penstock's middleware, where a replay or a cache hit would skip them.</summary>
/// <remarks>
/// The framework keeps no list of a pipeline's middleware, and CORS leaves no mark on the builder. But each middleware holds
/// the delegate of the next, so following those reaches all that comes later, the trunk that a branch rejoins included.
/// </remarks>
internal static class PipelineOrder
{
    public static void Check(RequestDelegate next)
    {
        var seen = new HashSet<object>(ReferenceEqualityComparer.Instance);
        var pending = new Queue<object?>([next.Target]);
        while (pending.TryDequeue(out var step))
        {
            if (step is null || !seen.Add(step))
            {
                continue;
            }
            if (CallThatAdds(step) is { } call)
            {
                throw new InvalidOperationException(
                    $"app.{call}() comes after Penstock's middleware, which would answer requests without it. Call it before app.UsePenstock().");
            }
            foreach (var value in Fields(step).Select(field => field.GetValue(step)))
            {
                pending.Enqueue(value is RequestDelegate later ? later.Target : IsClosure(step) && IsStep(value) ? value : null);
            }
        }
    }

    private static string? CallThatAdds(object middleware) => middleware switch
    {
        AuthenticationMiddleware => "UseAuthentication",
        AuthorizationMiddleware => "UseAuthorization",
        CorsMiddleware => "UseCors",
        _ => null,
    };

    // UseMiddleware wraps some middleware in a closure.
    private static bool IsStep(object? value) =>
        value is not null && (IsClosure(value) || Fields(value).Any(field => field.FieldType == typeof(RequestDelegate)));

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
