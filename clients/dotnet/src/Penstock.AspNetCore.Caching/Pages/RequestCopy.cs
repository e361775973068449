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
    private readonly HttpRequestFeature _request = new()
    {
        Protocol = context.Request.Protocol,
        Scheme = context.Request.Scheme,
        Method = context.Request.Method,
        PathBase = context.Request.PathBase.Value ?? "",
        Path = context.Request.Path.Value ?? "",
        QueryString = context.Request.QueryString.Value ?? "",
        RawTarget = context.Request.Target(),
    };

    private readonly HttpConnectionFeature _connection = new()
    {
        RemoteIpAddress = context.Connection.RemoteIpAddress,
        RemotePort = context.Connection.RemotePort,
        LocalIpAddress = context.Connection.LocalIpAddress,
        LocalPort = context.Connection.LocalPort,
    };

    private readonly KeyValuePair<string, StringValues>[] _headers = [.. context.Request.Headers];
    private readonly X509Certificate2? _certificate = context.Features.Get<ITlsConnectionFeature>()?.ClientCertificate;
    private readonly ClaimsPrincipal? _user = context.Features.Get<IHttpAuthenticationFeature>()?.User;

    /// <param name="features">What the copy is to have beside the request's own.</param>
    public async Task RunAsync(IFeatureCollection features)
    {
        var response = new UnsentResponse();
        _request.Headers = _headers.Copy();
        features.Set<IHttpRequestFeature>(_request);
        features.Set<IHttpConnectionFeature>(_connection);
        features.Set<ITlsConnectionFeature>(new TlsConnectionFeature { ClientCertificate = _certificate });
        features.Set<IHttpAuthenticationFeature>(new HttpAuthenticationFeature { User = _user });
        features.Set<IHttpResponseFeature>(response);
        features.Set<IHttpResponseBodyFeature>(new StreamResponseBodyFeature(Stream.Null));

        var copy = contexts.Create(features);
        try
        {
            await pipeline(copy);
            await response.Starting.CallAsync();
        }
        finally
        {
            await response.Completed.CallAsync(); // this disposes the scope
            contexts.Dispose(copy);
        }
    }

    private sealed class UnsentResponse : HttpResponseFeature
    {
        public Callbacks Starting { get; } = new();

        public Callbacks Completed { get; } = new();

        public override void OnStarting(Func<object, Task> callback, object state) => Starting.Push(() => callback(state));

        public override void OnCompleted(Func<object, Task> callback, object state) => Completed.Push(() => callback(state));
    }
}
