using System.Net;
using System.Security.Claims;
using System.Security.Cryptography.X509Certificates;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Http.Features.Authentication;
using Microsoft.Extensions.Primitives;

namespace Penstock;

/// <summary>
/// A request as the server handed it over, which can be sent through the whole pipeline again with no client. Its handler then
/// has all that middleware gives a request: a user, a session, a culture, and the state of scoped services.
/// </summary>
internal sealed class RequestCopy(HttpContext context, RequestDelegate pipeline, IHttpContextFactory contexts)
{
    private readonly (string Protocol, string Scheme, string Method, PathString Base, PathString Path, QueryString Query, string Target) _line = (
        context.Request.Protocol, context.Request.Scheme, context.Request.Method, context.Request.PathBase, context.Request.Path,
        context.Request.QueryString, context.Request.Target());

    private readonly KeyValuePair<string, StringValues>[] _headers = [.. context.Request.Headers];
    private readonly (IPAddress? Address, int Port) _remote = (context.Connection.RemoteIpAddress, context.Connection.RemotePort);
    private readonly (IPAddress? Address, int Port) _local = (context.Connection.LocalIpAddress, context.Connection.LocalPort);
    private readonly X509Certificate2? _certificate = context.Features.Get<ITlsConnectionFeature>()?.ClientCertificate;
    private readonly ClaimsPrincipal? _user = context.Features.Get<IHttpAuthenticationFeature>()?.User;

    /// <param name="features">What the copy is to have beside the request's own.</param>
    public async Task RunAsync(IFeatureCollection features)
    {
        var response = new UnsentResponse();
        features.Set<IHttpRequestFeature>(new HttpRequestFeature
        {
            Protocol = _line.Protocol,
            Scheme = _line.Scheme,
            Method = _line.Method,
            PathBase = _line.Base.Value ?? "",
            Path = _line.Path.Value ?? "",
            QueryString = _line.Query.Value ?? "",
            RawTarget = _line.Target,
            Headers = new HeaderDictionary(new Dictionary<string, StringValues>(_headers, StringComparer.OrdinalIgnoreCase)),
        });
        features.Set<IHttpConnectionFeature>(new HttpConnectionFeature
        {
            RemoteIpAddress = _remote.Address,
            RemotePort = _remote.Port,
            LocalIpAddress = _local.Address,
            LocalPort = _local.Port,
        });
        features.Set<ITlsConnectionFeature>(new TlsConnectionFeature { ClientCertificate = _certificate });
        features.Set<IHttpAuthenticationFeature>(new HttpAuthenticationFeature { User = _user });
        features.Set<IHttpResponseFeature>(response);
        features.Set<IHttpResponseBodyFeature>(new StreamResponseBodyFeature(Stream.Null));

        var copy = contexts.Create(features);
        try
        {
            await pipeline(copy);
            await UnsentResponse.CallAsync(response.Starting);
        }
        finally
        {
            await UnsentResponse.CallAsync(response.Completed); // this disposes the scope
            contexts.Dispose(copy);
        }
    }

    private sealed class UnsentResponse : HttpResponseFeature
    {
        public Stack<Func<Task>> Starting { get; } = new();

        public Stack<Func<Task>> Completed { get; } = new();

        public static async Task CallAsync(Stack<Func<Task>> callbacks)
        {
            while (callbacks.TryPop(out var callback))
            {
                await callback();
            }
        }

        public override void OnStarting(Func<object, Task> callback, object state) => Starting.Push(() => callback(state));

        public override void OnCompleted(Func<object, Task> callback, object state) => Completed.Push(() => callback(state));
    }
}
