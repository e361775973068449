using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>A request with an idempotency key, and the questions about it that the store is asked.</summary>
internal sealed class KeyedRequest(HttpContext context, IdempotencyOptions options, string key, PenstockClient client, Requester requester)
{
    public string Key => key;

    public string StoreKey { get; } = IdempotencyKey.Scoped(requester.Of(context), key);

    /// <summary>Finds a request's key. If that is in the body, the body is buffered.</summary>
    /// <returns>The key, or what is wrong, or neither for a request that needs no key.</returns>
    public static async Task<(string? Key, Problem? Problem)> ReadKeyAsync(HttpContext context, IdempotencyOptions options)
    {
        if (!options.KeyIsInBody)
        {
            var parsed = IdempotencyKey.Parse(context.Request.Headers[options.KeyHeader], out var sent);
            return parsed == KeyFault.None ? (sent, null) : (null, Explain(parsed, $"the {options.KeyHeader} header", options.Required));
        }
        if (await RequestBody.BufferAsync(context, options) is { } problem)
        {
            return (null, problem);
        }
        var body = RequestBody.Bytes(context.Request.Body);
        if (options.KeyFromJson is { } pointer)
        {
            var found = JsonKey.Find(body, pointer, out var id);
            return found == KeyFault.None ? (id, null) : (null, Explain(found, $"{pointer} of the JSON body", options.Required));
        }
        var key = options.KeySelector!(context, body);
        var fault = string.IsNullOrEmpty(key) ? KeyFault.Missing : IdempotencyKey.Check(key);
        return fault == KeyFault.None ? (key, null) : (null, Explain(fault, "the request", options.Required));
    }

    /// <summary>Gets the terms of a claim, once the body is buffered.</summary>
    public IdempotencyRequest Terms() => new()
    {
        Fingerprint = options.NoFingerprint ? null : FingerprintOf(context.Request),
        Lock = options.Lock ?? TimeSpan.Zero,
        Retention = options.Retention,
        Wait = options.Wait,
        OnUnknown = options.OnUnknown,
        Method = context.Request.Method,
        Path = context.Request.Target().Split('?', 2)[0],
    };

    /// <summary>Gets the digests that stand for a sender who is no known caller. The first is the one for a new record.</summary>
    public IEnumerable<string> Credentials() => requester.Of(context).Caller.Length > 0 ? [] : requester.Credentials.Digests(context);

    /// <summary>Asks as the request's sender, who is its caller or else its credentials.</summary>
    public async Task<IdempotencyClaim> BeginAsync(IdempotencyRequest terms)
    {
        if (requester.Of(context).Caller.Length > 0)
        {
            return await AskAsync(terms);
        }

        var (claim, own) = (default(IdempotencyClaim), true);
        foreach (var digest in Credentials())
        {
            claim = await AskAsync(terms with { Credential = digest });
            if (!own && claim.State == ClaimState.Acquired && (claim.Attempt == 1 || terms.Resolver is not null))
            {
                // The record went away between two questions, and no new one may get a digest that tells fewer senders apart.
                await new HeldClaim(client, StoreKey, claim.Token, terms, () => { }) { Timeout = options.Timeout, SaveWait = options.SaveWait }.AbortAsync();
                return new IdempotencyClaim { State = ClaimState.Pending };
            }
            if (claim.State != ClaimState.OtherCredentials)
            {
                break;
            }
            own = false;
        }
        return claim;
    }

    /// <summary>Asks exactly as the terms say.</summary>
    public Task<IdempotencyClaim> AskAsync(IdempotencyRequest terms)
    {
        // Nobody waits for a client that has left, but a claim that is answered at once is seen through.
        var leaving = terms.Wait > TimeSpan.Zero ? context.RequestAborted : default;
        return client.WithinAsync(terms.Wait + options.StoreTimeout, ct => client.BeginAsync(StoreKey, terms, ct), leaving);
    }

    private static Problem? Explain(KeyFault fault, string place, bool required) => fault switch
    {
        KeyFault.Missing => required ? Problem.KeyMissing.Saying($"Send a key in {place}, and the same one with each retry.") : null,
        _ => Problem.KeyInvalid.Saying($"In {place}, {IdempotencyKey.Describe(fault)}."),
    };

    private static string FingerprintOf(HttpRequest request)
    {
        var fingerprint = Fingerprint.Of(request.Method, request.Target(), request.ContentType, request.Body);
        request.Body.Position = 0;
        return fingerprint;
    }
}
