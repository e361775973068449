using Microsoft.AspNetCore.Authentication;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Lets a token pass only if the server says in time that it is good.</summary>
internal sealed class RevocationMiddleware(
    PenstockClient client, IOptions<RevocationOptions> options, Reporter reporter, IAuthenticationSchemeProvider? schemes = null)
    : EndpointMiddleware<RevocationOptions>, IAdmission
{
    private const string Kind = "revocation";

    private static readonly Problem Revoked = Problem.TokenRevoked.Saying("Sign in again.");

    protected override RevocationOptions Plan(EndpointMetadataCollection metadata) => options.Value;

    protected override async Task InvokeAsync(HttpContext context, RequestDelegate next, RevocationOptions plan)
    {
        TokenClaims[] tokens = plan.TokenSelector is null ? [.. PenstockClient.TokensOf(context.User)]
            : plan.TokenSelector(context) is { } selected ? [selected]
            : [];
        if (tokens.Length == 0)
        {
            await CheckOrderAsync(context);
        }
        foreach (var token in tokens)
        {
            if (await RefusalAsync(context, token, plan.Timeout) is { } refusal)
            {
                context.Features.Set(HandlerSkipped.Instance);
                await refusal.WriteAsync(context.Response);
                return;
            }
        }
        await next(context);
    }

    private async Task<Problem?> RefusalAsync(HttpContext context, TokenClaims token, TimeSpan timeout)
    {
        try
        {
            if (!await client.WithinAsync(timeout, ct => client.IsRevokedAsync(token, ct)))
            {
                reporter.Report(Kind, "passed");
                return null;
            }
            reporter.Report(Kind, "revoked");
            context.Response.Headers.WWWAuthenticate = "Bearer error=\"invalid_token\"";
            return Revoked;
        }
        catch (PenstockException e)
        {
            reporter.Report(Kind, "error", e);
            return Problem.From(e);
        }
    }

    // Ahead of authentication no request has a token yet, and every revoked one would pass.
    private async Task CheckOrderAsync(HttpContext context)
    {
        if (schemes is not null && context.Features.Get<IAuthenticationFeature>() is null && (await schemes.GetAllSchemesAsync()).Any())
        {
            throw new InvalidOperationException("Penstock checks for revoked tokens before they are known. Call app.UseAuthentication() first.");
        }
    }

    /// <summary>Stops the start of an application that asks for revocation and would not check it.</summary>
    internal sealed class StartCheck(Pipeline pipeline) : IStartupFilter
    {
        public Action<IApplicationBuilder> Configure(Action<IApplicationBuilder> next) => app =>
        {
            next(app);
            if (!pipeline.Uses<RevocationMiddleware>())
            {
                throw new InvalidOperationException("Revoked tokens would pass. Call app.UsePenstock() or app.UsePenstockRevocation().");
            }
        };
    }
}
