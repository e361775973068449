using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>What idempotency must arrange before any of the application's middleware runs.</summary>
internal sealed class OutermostMiddleware(IOptions<IdempotencyOptions> options) : IStartupFilter
{
    public Action<IApplicationBuilder> Configure(Action<IApplicationBuilder> next) => app => next(app.Use(InvokeAsync));

    private Task InvokeAsync(HttpContext context, RequestDelegate next)
    {
        var request = context.Request;
        if (request.IsRead())
        {
            return next(context);
        }

        // Antiforgery and method overrides read a form, which must still be there for its fingerprint.
        if (request.Headers.ContainsKey(options.Value.KeyHeader) && request.HasFormContentType && !request.Body.CanSeek)
        {
            var sent = new SpooledBody(context);
            context.Features.Set(sent);
            request.Body = sent;
        }
        return new ErrorPageHold(context).RunAsync(next);
    }
}
