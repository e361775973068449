using System.Text.Json;

namespace Penstock.Http;

/// <summary>An answer that reports an error, with its details if it follows RFC 9457.</summary>
public sealed class ProblemException : HttpRequestException
{
    private const int MaxSize = 64 << 10;

    private ProblemException(string message, HttpResponseMessage response)
        : base(message, null, response.StatusCode)
    {
    }

    /// <summary>One of <see cref="ProblemTypes"/> or the service's own. It is null for any other answer.</summary>
    public string? Type { get; private init; }

    /// <summary>The limit that refused.</summary>
    public string? Limit { get; private init; }

    /// <summary>How long the service asks the caller to wait.</summary>
    public TimeSpan? RetryAfter { get; private init; }

    /// <summary>Throws for a status of 400 or more. The content can still be read.</summary>
    /// <param name="response">The answer to look at.</param>
    /// <param name="cancellationToken">Ends the reading of its content.</param>
    public static async Task ThrowIfFailedAsync(HttpResponseMessage response, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(response);
        if ((int)response.StatusCode >= 400)
        {
            throw await ReadAsync(response, TimeProvider.System, cancellationToken).ConfigureAwait(false);
        }
    }

    internal static async Task<ProblemException> ReadAsync(HttpResponseMessage response, TimeProvider time, CancellationToken cancellationToken)
    {
        var (content, problem) = (response.Content, default(JsonElement));
        if ("application/problem+json".Equals(content.Headers.ContentType?.MediaType, StringComparison.OrdinalIgnoreCase)
            && content.Headers.ContentLength is null or <= MaxSize)
        {
            try
            {
                await content.LoadIntoBufferAsync(MaxSize, cancellationToken).ConfigureAwait(false);
                problem = JsonElement.Parse(await content.ReadAsByteArrayAsync(cancellationToken).ConfigureAwait(false));
            }
            catch (Exception e) when (e is JsonException or HttpRequestException or IOException)
            {
                // The status still says what went wrong.
            }
        }
        string? Member(string name) =>
            problem.ValueKind == JsonValueKind.Object && problem.TryGetProperty(name, out var value) && value.ValueKind == JsonValueKind.String ? value.GetString() : null;

        var message = $"{(int)response.StatusCode} {Member("title") ?? response.ReasonPhrase}";
        return new(Member("detail") is { } detail ? $"{message}: {detail}" : message, response)
        {
            Type = Member("type"),
            Limit = Member("limit"),
            RetryAfter = Http.RetryAfter.Of(response, time),
        };
    }
}

/// <summary><see cref="RetryHandler"/> has given up on a request that may have run. If you send it again, do so with the same key.</summary>
/// <param name="key">The request's idempotency key.</param>
/// <param name="innerException">What came of the last attempt.</param>
public sealed class OutcomeUnknownException(string key, Exception innerException)
    : HttpRequestException($"The request with the idempotency key {key} may have run.", innerException)
{
    /// <summary>The request's idempotency key.</summary>
    public string Key { get; } = key;
}
