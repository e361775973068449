using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>
/// Settles unknown outcomes from the service's own records. It is asked when a retry comes, and in the background about keys
/// that nobody retries.
/// </summary>
/// <param name="Name">
/// Up to 128 bytes. It is the same in all instances of a service, and tells this resolver's keys from all others in the store.
/// </param>
/// <param name="Ask">
/// Says what became of an attempt, within 5 seconds and in a scope of its own. The attempt may only have stalled. So before it
/// answers <see cref="IdempotencyResolution.NotRun"/>, it must see to it that no run with this <see cref="IIdempotencyFeature.Attempt"/>
/// or a lower one can still take effect. After an exception the outcome stays unknown, and it is asked again.
/// </param>
public sealed record IdempotencyResolver(string Name, Func<IdempotencyQuestion, IServiceProvider, CancellationToken, Task<IdempotencyResolution>> Ask);

/// <summary>Names an attempt whose outcome is unknown.</summary>
/// <param name="Key">The client's idempotency key.</param>
/// <param name="Tenant">Its tenant, or empty.</param>
/// <param name="Caller">Its caller, or empty.</param>
/// <param name="Attempt">The number that the handler saw.</param>
/// <param name="Method">The method of the request.</param>
/// <param name="Host">Its host.</param>
/// <param name="Target">Its path and query, as they were sent.</param>
public sealed record IdempotencyQuestion(string Key, string Tenant, string Caller, int Attempt, string Method, string Host, string Target);

/// <summary>Says either that an attempt did not run, or what it answered.</summary>
public sealed class IdempotencyResolution
{
    private IdempotencyResolution(StoredResponse? response) => Response = response;

    /// <summary>The attempt had no effect and never will, so a retry runs.</summary>
    public static IdempotencyResolution NotRun { get; } = new(null);

    internal StoredResponse? Response { get; }

    /// <summary>The attempt ran, and retries get this response, whose status is from 200 to 599.</summary>
    public static IdempotencyResolution Ran(int status, ReadOnlyMemory<byte> body = default, IHeaderDictionary? headers = null)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(status, 200);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(status, 599);
        headers ??= new HeaderDictionary();
        return headers.All(h => HeaderRules.IsToken(h.Key) && !h.Value.ToString().Any(c => c is (< ' ' and not '\t') or '\x7f'))
            ? new(new StoredResponse(status, HeaderRules.Storable(headers), body))
            : throw new ArgumentException("A header has a name that HTTP does not allow, or a control character.", nameof(headers));
    }
}
