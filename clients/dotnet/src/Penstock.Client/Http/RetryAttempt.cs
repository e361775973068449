using System.Net;

namespace Penstock.Http;

/// <summary>What came of sending a request once. It is transient if another attempt may do better.</summary>
internal sealed record RetryAttempt(HttpResponseMessage? Response, Exception? Failure, bool Transient, bool MayHaveRun, TimeSpan Wait = default)
{
    /// <summary>The answer is not the handler's, and says nothing of earlier attempts.</summary>
    public bool Refused { get; private init; }

    public static async Task<RetryAttempt> MakeAsync(
        HttpRequestMessage request, Func<HttpRequestMessage, CancellationToken, Task<HttpResponseMessage>> send, TimeProvider time, CancellationToken cancellationToken)
    {
        var copy = Copy(request);
        RetryAttempt attempt;
        try
        {
            attempt = await JudgeAsync(await send(copy, cancellationToken).ConfigureAwait(false), time, cancellationToken).ConfigureAwait(false);
        }
        catch (Exception e) when (!cancellationToken.IsCancellationRequested)
        {
            attempt = Judge(e);
        }
        // Whoever redirected the request may have run it first.
        return copy.RequestUri == request.RequestUri && copy.Method == request.Method ? attempt : attempt with { MayHaveRun = true };
    }

    // Following a redirect changes a request.
    private static HttpRequestMessage Copy(HttpRequestMessage request)
    {
        var copy = new HttpRequestMessage(request.Method, request.RequestUri) { Content = request.Content, Version = request.Version, VersionPolicy = request.VersionPolicy };
        foreach (var (name, values) in request.Headers.NonValidated)
        {
            copy.Headers.TryAddWithoutValidation(name, values);
        }
        foreach (var (name, value) in request.Options)
        {
            copy.Options.Set(new(name), value);
        }
        return copy;
    }

    private static RetryAttempt Judge(Exception failure) => failure switch
    {
        HttpRequestException { HttpRequestError: HttpRequestError.ConnectionError or HttpRequestError.NameResolutionError } => new(null, failure, true, false),
        HttpRequestException { HttpRequestError: HttpRequestError.SecureConnectionError or HttpRequestError.ProxyTunnelError } =>
            new(null, failure, failure.InnerException is IOException, false),
        HttpRequestException or IOException or OperationCanceledException => new(null, failure, true, true),
        _ => new(null, failure, false, false),
    };

    private static async Task<RetryAttempt> JudgeAsync(HttpResponseMessage response, TimeProvider time, CancellationToken cancellationToken)
    {
        // Every retry would get the same replay.
        if ((int)response.StatusCode is not (401 or 402 or 403 or 408 or 409 or 425 or 429 or 502 or 503 or 504) || response.Headers.Contains("Idempotent-Replayed"))
        {
            return new(response, null, false, true);
        }
        var problem = await ProblemException.ReadAsync(response, time, cancellationToken).ConfigureAwait(false);
        var (type, asked) = (problem.Type, problem.RetryAfter is not null);
        var ours = type?.StartsWith(ProblemTypes.Prefix, StringComparison.Ordinal) == true;
        var (transient, mayHaveRun) = response.StatusCode switch
        {
            HttpStatusCode.TooManyRequests => (true, false),
            HttpStatusCode.Conflict => (type == ProblemTypes.InProgress || (type == ProblemTypes.OutcomeUnknown && asked), type == ProblemTypes.OutcomeUnknown),
            // A gateway that has lost its upstream says 503 too, and may add Retry-After.
            HttpStatusCode.ServiceUnavailable => (true, !ours || type == ProblemTypes.NotSaved),
            HttpStatusCode.BadGateway or HttpStatusCode.GatewayTimeout => (true, type != ProblemTypes.UpstreamUnreachable),
            _ => (false, true),
        };
        return new(response, problem, transient, mayHaveRun, problem.RetryAfter ?? TimeSpan.Zero) { Refused = ours || (int)response.StatusCode is 401 or 403 or 408 or 425 };
    }
}
