using System.Security.Claims;
using Microsoft.AspNetCore.Diagnostics;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Extensions;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Http.Features.Authentication;

namespace Penstock;

/// <summary>A feature of a request that was answered without its handler, and so used none of the units estimated for it.</summary>
internal sealed class HandlerSkipped
{
    public static readonly HandlerSkipped Instance = new();

    /// <summary>For an answer from the cache, which unlike a replay or a refusal is billed as a request.</summary>
    public static readonly HandlerSkipped Cached = new();
}

internal static class HttpExtensions
{
    /// <summary>Gets the path and query as the client sent them, whatever middleware has decoded or stripped since.</summary>
    public static string Target(this HttpRequest request) =>
        request.HttpContext.Features.Get<IHttpRequestFeature>()?.RawTarget is ['/', ..] raw ? raw : request.GetEncodedPathAndQuery();

    public static bool IsRead(this HttpRequest request) => HttpMethods.IsGet(request.Method) || HttpMethods.IsHead(request.Method);

    public static IEnumerable<ClaimsIdentity> SignedIn(this HttpContext context) =>
        context.Features.Get<IHttpAuthenticationFeature>()?.User?.Identities.Where(identity => identity.IsAuthenticated) ?? [];

    /// <summary>Whether this pass through the pipeline only renders an error page for a request that has been through it.</summary>
    public static bool IsErrorPage(this HttpContext context) =>
        context.Features.Get<IExceptionHandlerFeature>() is not null || context.Features.Get<IStatusCodeReExecuteFeature>() is not null;

    /// <summary>Sends a stored answer whose headers are already in place.</summary>
    public static Task SendBodyAsync(this HttpResponse response, StoredResponse stored)
    {
        response.StatusCode = stored.Status;
        if (stored.Trailers is { Count: > 0 } && response.SupportsTrailers())
        {
            HeaderRules.Merge(response.HttpContext.Features.GetRequiredFeature<IHttpResponseTrailersFeature>().Trailers, stored.Trailers);
        }

        // An empty body gets no length from us, since that would keep a status code page from filling it as it did the first.
        if (stored.Body.IsEmpty || !HeaderRules.AllowsBody(stored.Status))
        {
            return Task.CompletedTask;
        }
        response.ContentLength = stored.Body.Length;
        return response.Body.WriteAsync(stored.Body).AsTask();
    }
}
