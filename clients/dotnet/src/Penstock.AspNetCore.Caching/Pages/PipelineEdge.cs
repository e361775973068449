using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>A GET or HEAD as it is outside all middleware: the request as it arrived, and the headers as they leave.</summary>
internal sealed class PipelineEdge(RequestCopy request)
{
    public RequestCopy Request => request;

    /// <summary>Like those of OnStarting, but called after the callbacks of all middleware.</summary>
    public Callbacks OnSending { get; } = new();

    /// <summary>Gives requests this feature. The server calls OnStarting callbacks in reverse, so the first to come has the last word.</summary>
    internal sealed class Filter(CacheMiddleware cache, IServiceProvider services) : IStartupFilter
    {
        private readonly DefaultHttpContextFactory _contexts = new(services);

        public Action<IApplicationBuilder> Configure(Action<IApplicationBuilder> next) => app => next(app.Use(Wrap));

        private RequestDelegate Wrap(RequestDelegate next)
        {
            RequestDelegate pipeline = null!;
            return pipeline = context =>
            {
                if (cache.IsInUse && context.Request.IsRead())
                {
                    var edge = new PipelineEdge(new RequestCopy(context, pipeline, _contexts));
                    context.Features.Set(edge);
                    context.Response.OnStarting(edge.OnSending.CallAsync);
                }
                return next(context);
            };
        }
    }
}
