using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Http.Features.Authentication;
using Microsoft.AspNetCore.Routing;

namespace Penstock;

/// <summary>Runs a copy of a request after the original has been answered, with a DI scope of its own and no client.</summary>
internal static class DetachedRequest
{
    public static Task WhenOver(HttpContext context)
    {
        var over = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        context.Response.OnCompleted(() => Task.FromResult(over.TrySetResult()));
        return over.Task;
    }

    /// <summary>Copies what routing, authentication and the server know of a request. The server reuses the original.</summary>
    public static IFeatureCollection Copy(HttpContext context)
    {
        var (request, connection) = (context.Request, context.Connection);
        var features = new FeatureCollection();
        features.Set<IHttpRequestFeature>(new HttpRequestFeature
        {
            Protocol = request.Protocol,
            Scheme = request.Scheme,
            Method = request.Method,
            PathBase = request.PathBase.Value ?? "",
            Path = request.Path.Value ?? "",
            QueryString = request.QueryString.Value ?? "",
            RawTarget = request.Target(),
            Headers = request.Headers.Copy(),
        });
        features.Set<IHttpConnectionFeature>(new HttpConnectionFeature
        {
            ConnectionId = connection.Id,
            RemoteIpAddress = connection.RemoteIpAddress,
            RemotePort = connection.RemotePort,
            LocalIpAddress = connection.LocalIpAddress,
            LocalPort = connection.LocalPort,
        });
        features.Set<ITlsConnectionFeature>(new TlsConnectionFeature { ClientCertificate = connection.ClientCertificate });
        features.Set<IHttpAuthenticationFeature>(new HttpAuthenticationFeature { User = context.User });
        features.Set<IItemsFeature>(new ItemsFeature { Items = CopyItems(context) });
        features.Set<IRouteValuesFeature>(new RouteValuesFeature { RouteValues = new RouteValueDictionary(request.RouteValues) });
        features.Set<IEndpointFeature>(new Routed { Endpoint = context.GetEndpoint() });
        features.Set(context.Features.Get<Identity>());
        return features;
    }

    public static async Task RunAsync(IHttpContextFactory factory, IFeatureCollection request, Func<HttpContext, Task> run)
    {
        var response = new UnsentResponse();
        request.Set<IHttpResponseFeature>(response);
        request.Set<IHttpResponseBodyFeature>(new StreamResponseBodyFeature(Stream.Null));
        var context = factory.Create(request);
        try
        {
            await run(context);
        }
        finally
        {
            await response.CompleteAsync(); // this disposes the scope
            factory.Dispose(context);
        }
    }

    // A plain dictionary would throw for a missing key, where the framework's own gives null.
    private static IDictionary<object, object?> CopyItems(HttpContext context)
    {
        var items = new ItemsFeature().Items;
        foreach (var item in context.Items)
        {
            items.Add(item);
        }
        return items;
    }

    private sealed class Routed : IEndpointFeature
    {
        public Endpoint? Endpoint { get; set; }
    }

    private sealed class UnsentResponse : HttpResponseFeature
    {
        private readonly Stack<(Func<object, Task> Callback, object State)> _onCompleted = new();

        public override void OnCompleted(Func<object, Task> callback, object state) => _onCompleted.Push((callback, state));

        public async Task CompleteAsync()
        {
            while (_onCompleted.TryPop(out var completed))
            {
                await completed.Callback(completed.State);
            }
        }
    }
}
