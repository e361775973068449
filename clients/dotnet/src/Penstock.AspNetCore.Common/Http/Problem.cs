using System.Buffers;
using System.Globalization;
using System.Text.Json;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.DependencyInjection;
using Penstock.Http;

namespace Penstock;

/// <summary>One of Penstock's own errors, as RFC 9457 has it. Each cause has its own type, the same as in Go.</summary>
internal sealed record Problem(string Name, int Status, string Title)
{
    public const string MediaType = "application/problem+json";

    public static readonly Problem Malformed = new("malformed-request", 400, "The request is malformed");
    public static readonly Problem TooLarge = new("request-too-large", 413, "The request is too large");
    public static readonly Problem Internal = new("internal-error", 500, "Internal error");
    public static readonly Problem Unavailable = new("store-unavailable", 503, "The store is unavailable");
    public static readonly Problem Full = new("store-full", 503, "The store is full");
    public static readonly Problem Misconfigured = new("misconfigured", 500, "The service is misconfigured");
    public static readonly Problem Overloaded = new("overloaded", 503, "The service is overloaded");

    public static readonly Problem KeyMissing = new("idempotency-key-missing", 400, "An idempotency key is required");
    public static readonly Problem KeyInvalid = new("idempotency-key-invalid", 400, "The idempotency key is invalid");
    public static readonly Problem KeyReused = new("idempotency-key-reused", 422, "The idempotency key was used for another request");
    public static readonly Problem InProgress = new("idempotency-in-progress", 409, "The request is still running");
    public static readonly Problem OutcomeUnknown = new("idempotency-outcome-unknown", 409, "The outcome of the request is unknown");

    public static readonly Problem OtherCredentials =
        new("idempotency-other-credentials", 409, "The idempotency key was used with other credentials");

    public static readonly Problem ResponseTooLarge =
        new("idempotency-response-too-large", 410, "The request has run, but its answer was too large to store");

    public static readonly Problem ResponseUnreadable =
        new("idempotency-response-unreadable", 500, "The request has run, but its stored answer cannot be read");

    public static readonly Problem NotSaved =
        new("idempotency-response-not-saved", 503, "The request has run, but its answer is not saved yet");

    public static readonly Problem LimitExceeded = new("limit-exceeded", 429, "A limit is exceeded");
    public static readonly Problem Blocked = new("tenant-blocked", 403, "The tenant is blocked");
    public static readonly Problem NotInPlan = new("not-in-plan", 403, "The plan does not include this");
    public static readonly Problem OutOfCredit = new("out-of-credit", 402, "The balance is too low");
    public static readonly Problem CacheBusy = new("cache-busy", 503, "The response is still being built");
    public static readonly Problem ResourceBusy = new("resource-busy", 409, "Another request is working on the resource");
    public static readonly Problem TokenRevoked = new("token-revoked", 401, "The bearer token is revoked or has expired");

    public string? Detail { get; init; }

    /// <summary>Sent as Retry-After if positive.</summary>
    public TimeSpan RetryAfter { get; init; }

    /// <summary>Writes the members that this type adds.</summary>
    public Action<Utf8JsonWriter>? Extensions { get; init; }

    private string TypeUri => ProblemTypes.Prefix + Name;

    /// <summary>Rounds up, so that a client that waits so long is never early.</summary>
    public static long Seconds(TimeSpan duration) => duration <= TimeSpan.Zero ? 0 : ((duration.Ticks - 1) / TimeSpan.TicksPerSecond) + 1;

    /// <summary>What to tell the client when the store failed its request. The error's text may name hosts, and is left for the log.</summary>
    public static Problem From(PenstockException failure) => failure.Error switch
    {
        PenstockError.Unavailable => Unavailable.Saying("The request was not run. Try again.").Soon(),
        PenstockError.Full => Full.Saying("The request was not run. Try again later.").Soon(),
        PenstockError.Invalid => Malformed.Saying("The store cannot accept the request's identity or cost."),
        PenstockError.UnknownPolicy => Misconfigured.Saying("The route names a policy that the store does not have."),
        PenstockError.Denied => Misconfigured.Saying("The store rejected the service's access key."),
        _ => Internal.Saying("The store failed, and the request was not run."),
    };

    public Problem Saying(string detail) => this with { Detail = detail };

    public Problem Soon() => this with { RetryAfter = TimeSpan.FromSeconds(1) };

    /// <summary>Sets the status, and Retry-After with it.</summary>
    public void SetStatus(HttpResponse response)
    {
        response.StatusCode = Status;
        if (RetryAfter > TimeSpan.Zero)
        {
            response.Headers.RetryAfter = Seconds(RetryAfter).ToString(CultureInfo.InvariantCulture);
        }
    }

    /// <summary>Answers through the application's <see cref="IProblemDetailsService"/>, or else as Go does.</summary>
    public async Task WriteAsync(HttpResponse response)
    {
        var (context, body) = (response.HttpContext, ToJson());
        SetStatus(response);
        (response.ContentType, response.ContentLength) = (null, null);
        response.Headers.CacheControl = "no-store";
        response.Headers.XContentTypeOptions = "nosniff";

        // MVC's writer reports success without writing anything for a controller that is no ApiController.
        if (context.RequestServices?.GetService<IProblemDetailsService>() is { } service
            && await service.TryWriteAsync(new() { HttpContext = context, ProblemDetails = ToDetails(body) })
            && (response.HasStarted || response.ContentType is not null))
        {
            return;
        }
        (response.ContentType, response.ContentLength) = (MediaType, body.Length);
        await response.Body.WriteAsync(body);
    }

    // Plain values suit every formatter, but a serializer without reflection knows no array of strings.
    private static object? Plain(JsonElement value) => value.ValueKind switch
    {
        JsonValueKind.String => value.GetString(),
        JsonValueKind.Number => value.GetInt32(),
        JsonValueKind.Array when JsonSerializer.IsReflectionEnabledByDefault => value.Deserialize<string[]>(),
        _ => value,
    };

    private ProblemDetails ToDetails(ReadOnlyMemory<byte> body) => new()
    {
        Type = TypeUri,
        Title = Title,
        Status = Status,
        Detail = Detail,
        Extensions = JsonElement.Parse(body.Span).EnumerateObject()
            .Where(member => member.Name is not ("type" or "title" or "status" or "detail"))
            .ToDictionary(member => member.Name, member => Plain(member.Value)),
    };

    private ReadOnlyMemory<byte> ToJson()
    {
        var body = new ArrayBufferWriter<byte>(512);
        using (var json = new Utf8JsonWriter(body))
        {
            json.WriteStartObject();
            json.WriteString("type", TypeUri);
            json.WriteString("title", Title);
            json.WriteNumber("status", Status);
            if (Detail is not null)
            {
                json.WriteString("detail", Detail);
            }
            Extensions?.Invoke(json);
            json.WriteEndObject();
        }
        body.Write("\n"u8);
        return body.WrittenMemory;
    }
}
