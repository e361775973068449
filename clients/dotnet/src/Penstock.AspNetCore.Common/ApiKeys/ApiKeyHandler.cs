using System.Security.Claims;
using Microsoft.AspNetCore.Authentication;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>Signs a request in only if the server has vouched for its API key within the last second.</summary>
internal sealed class ApiKeyHandler(PenstockClient client, Reporter reporter) : IAuthenticationHandler
{
    public const string ScopeClaim = "scope";

    private const string Kind = "api_key";
    private const string Bearer = "Bearer ";

    public static readonly Problem Missing = new("api-key-missing", 401, "An API key is required");
    public static readonly Problem Invalid = new("api-key-invalid", 401, "The API key was refused");
    public static readonly Problem LacksScope = new("api-key-lacks-scope", 403, "The API key lacks a scope");

    private static readonly TimeSpan Timeout = TimeSpan.FromSeconds(3);

    private HttpContext _context = null!; // set before any other call
    private Task<AuthenticateResult>? _result;
    private Problem? _refusal;

    public Task InitializeAsync(AuthenticationScheme scheme, HttpContext context)
    {
        _context = context;
        return Task.CompletedTask;
    }

    public Task<AuthenticateResult> AuthenticateAsync() => _result ??= VerifyAsync();

    public async Task ChallengeAsync(AuthenticationProperties? properties)
    {
        await AuthenticateAsync();
        await (_refusal is null
            ? AnswerAsync(Missing.Saying("Send it as a bearer token, or in X-Api-Key."), "Bearer")
            : AnswerAsync(_refusal, _refusal.Status == StatusCodes.Status401Unauthorized ? "Bearer error=\"invalid_token\"" : null));
    }

    public Task ForbidAsync(AuthenticationProperties? properties) => AnswerAsync(LacksScope, "Bearer error=\"insufficient_scope\"");

    // A policy with several schemes asks each of them, and the others can set no status once a body has begun.
    private Task AnswerAsync(Problem problem, string? challenge)
    {
        var response = _context.Response;
        if (response.HasStarted)
        {
            return Task.CompletedTask;
        }
        if (challenge is not null)
        {
            response.Headers.Append("WWW-Authenticate", challenge);
        }
        if (_context.GetEndpoint()?.Metadata.GetMetadata<SoleScheme>() is not null)
        {
            return problem.WriteAsync(response);
        }
        problem.SetStatus(response);
        return Task.CompletedTask;
    }

    private async Task<AuthenticateResult> VerifyAsync()
    {
        var headers = _context.Request.Headers;
        var bearers = headers.Authorization.Where(line => line!.StartsWith(Bearer, StringComparison.OrdinalIgnoreCase)).Select(line => line![Bearer.Length..]);
        string[] secrets = [.. headers["X-Api-Key"].Concat(bearers).Select(secret => secret!.Trim()).Where(secret => secret.Length > 0).Distinct()];
        if (secrets.Length != 1)
        {
            return secrets.Length == 0 ? AuthenticateResult.NoResult() : Refuse(Invalid.Saying("The request has more than one."));
        }
        try
        {
            return await client.WithinAsync(Timeout, ct => client.VerifyApiKeyAsync(secrets[0], ct).AsTask()) is { } key
                ? Accept(key)
                : Refuse(Invalid.Saying("It is wrong, revoked or expired."));
        }
        catch (PenstockException e)
        {
            return Refuse(Problem.From(e), e);
        }
    }

    private AuthenticateResult Accept(ApiKey key)
    {
        reporter.Report(Kind, "passed");
        _context.Features.Set(key);
        Claim[] claims = [new("tenant", key.Tenant), new("caller", key.Caller), .. key.Scopes.Select(scope => new Claim(ScopeClaim, scope))];
        var user = new ClaimsPrincipal(new ClaimsIdentity(claims, PenstockApiKeyExtensions.Scheme, nameType: "caller", roleType: null));
        return AuthenticateResult.Success(new AuthenticationTicket(user, PenstockApiKeyExtensions.Scheme));
    }

    private AuthenticateResult Refuse(Problem problem, PenstockException? failure = null)
    {
        reporter.Report(Kind, failure is null ? "refused" : "error", failure);
        _refusal = problem;
        return AuthenticateResult.Fail(problem.Title);
    }

    /// <summary>Marks an endpoint whose refusals this scheme may write in full.</summary>
    internal sealed class SoleScheme;
}
