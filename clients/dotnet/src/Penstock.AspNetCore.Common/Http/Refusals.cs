using System.Security.Claims;
using Microsoft.AspNetCore.Authentication;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;

namespace Penstock;

/// <summary>
/// Tells when a request was challenged or forbidden. A scheme may answer with a redirect, a form or any status in place of a 401
/// or 403, so only the call to the authentication service shows it.
/// </summary>
internal static class Refusals
{
    /// <summary>Notes the refusals of the request from here on.</summary>
    public static void WatchRefusals(this HttpContext context)
    {
        if (context.Features.Get<Watcher>() is null && context.RequestServices.GetService<IAuthenticationService>() is { } authentication)
        {
            var watcher = new Watcher(authentication);
            context.Features.Set(watcher);
            context.RequestServices = new WatchedServices(context.RequestServices, watcher);
        }
    }

    /// <summary>Gets the status that the answer stands for.</summary>
    public static int MeantStatus(this HttpResponse response) =>
        response.HttpContext.Features.Get<Watcher>()?.Last is { } refusal && (refusal.Sent is null || refusal.Sent == response.StatusCode)
            ? refusal.Meant
            : response.StatusCode;

    /// <param name="Meant">401 or 403.</param>
    /// <param name="Sent">The status that the scheme left, which a handler that goes on replaces. Null while the scheme is answering.</param>
    private sealed record Refusal(int Meant, int? Sent);

    private sealed class Watcher(IAuthenticationService inner) : IAuthenticationService
    {
        public Refusal? Last { get; private set; }

        public Task ChallengeAsync(HttpContext context, string? scheme, AuthenticationProperties? properties) =>
            NoteAsync(StatusCodes.Status401Unauthorized, context, () => inner.ChallengeAsync(context, scheme, properties));

        public Task ForbidAsync(HttpContext context, string? scheme, AuthenticationProperties? properties) =>
            NoteAsync(StatusCodes.Status403Forbidden, context, () => inner.ForbidAsync(context, scheme, properties));

        public Task<AuthenticateResult> AuthenticateAsync(HttpContext context, string? scheme) => inner.AuthenticateAsync(context, scheme);

        public Task SignInAsync(HttpContext context, string? scheme, ClaimsPrincipal principal, AuthenticationProperties? properties) =>
            inner.SignInAsync(context, scheme, principal, properties);

        public Task SignOutAsync(HttpContext context, string? scheme, AuthenticationProperties? properties) =>
            inner.SignOutAsync(context, scheme, properties);

        private async Task NoteAsync(int meant, HttpContext context, Func<Task> refuse)
        {
            Last = new(meant, null);
            try
            {
                await refuse();
                Last = new(meant, context.Response.StatusCode);
            }
            catch
            {
                Last = null;
                throw;
            }
        }
    }

    // A decorator in the container would be lost, or displace the application's own service, depending on the order of registration.
    private sealed class WatchedServices(IServiceProvider inner, Watcher watcher) : IKeyedServiceProvider
    {
        public object? GetService(Type serviceType) => serviceType == typeof(IAuthenticationService) ? watcher : inner.GetService(serviceType);

        public object? GetKeyedService(Type serviceType, object? serviceKey) => inner.GetKeyedService(serviceType, serviceKey);

        public object GetRequiredKeyedService(Type serviceType, object? serviceKey) => inner.GetRequiredKeyedService(serviceType, serviceKey);
    }
}
