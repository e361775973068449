namespace Penstock;

public sealed partial class PenstockClient
{
    private static readonly TimeSpan WithdrawalTime = TimeSpan.FromMinutes(10);
    private static readonly Words<ClaimState> ClaimStates = new("acquired", "pending", "completed", "conflict", "unknown", "other_credentials", "unclaimed");

    /// <summary>Claims a key, or reports what became of an earlier claim.</summary>
    /// <remarks>If the call fails as unavailable or is cancelled, the client takes back any claim that it may have made.</remarks>
    public async Task<IdempotencyClaim> BeginAsync(string key, IdempotencyRequest request = default, CancellationToken cancellationToken = default)
    {
        cancellationToken.ThrowIfCancellationRequested();
        var claimId = Guid.NewGuid().ToString("N");
        Command Build() => new Command("IDEM.BEGIN") { Repeatable = true, Sizable = true, Unclaimed = reply => Forget(() => AbortUnclaimedAsync(key, reply)) }
            .Add(key)
            .Add(request.Fingerprint ?? IdempotencyRequest.NoFingerprint)
            .Option("LOCK"u8, request.Lock)
            .Option("RETENTION"u8, request.Retention)
            .Option("ONUNKNOWN"u8, request.OnUnknown == OnUnknown.Retry ? "RETRY" : null)
            .Option("CLAIM"u8, claimId)
            .Option("CREDENTIAL"u8, request.Credential)
            .Option("METHOD"u8, request.Method)
            .Option("PATH"u8, request.Path)
            .Option("DATABASE"u8, request.Database)
            .AddAll(request.Resolver is var (name, about) ? ["RESOLVER", name, about] : [])
            .Flag("PEEK"u8, request.Peek)
            .Option("KEEP"u8, request.Keep);

        try
        {
            return ReadClaim(key, await WaitAsync(Build, static reply => reply[0].Is("pending"u8), request.Peek ? default : request.Wait, cancellationToken).ConfigureAwait(false));
        }
        catch (Exception e) when (!request.Peek && request.Database is null && e is (OperationCanceledException and not UnsentException) or PenstockException { IsOutage: true, NotSent: false })
        {
            request = request with { Resolver = null }; // a withdrawal would not use its turn to ask
            _ = Backlog.RetryAsync(() => WithdrawAsync(key, Build()), WithdrawalTime);
            throw;
        }
    }

    /// <summary>Restarts the owner's lock. An expired lock alone does not end ownership.</summary>
    /// <returns>False once the record was taken over, settled, freed or has expired.</returns>
    public Task<bool> RenewAsync(string key, long token, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("IDEM.RENEW") { Repeatable = true }.Add(key).Add(token), cancellationToken);

    /// <summary>Stores a result of up to 4 MiB. Repeating the call with the same result succeeds.</summary>
    /// <returns>False if the token does not hold the key.</returns>
    public Task<bool> CompleteAsync(string key, long token, ReadOnlyMemory<byte> result, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("IDEM.COMPLETE") { Repeatable = true }.Add(key).Add(token).Add(result.Span), cancellationToken);

    /// <summary>Says that the attempt had no effect. The key goes back to what it was: free, or unknown after a takeover.</summary>
    /// <returns>False if the token does not hold the key.</returns>
    public Task<bool> AbortAsync(string key, long token, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("IDEM.ABORT").Add(key).Add(token), cancellationToken);

    /// <summary>Says that the attempt ended with an unknown outcome, as if its lock had expired.</summary>
    /// <returns>False if the token does not hold the key.</returns>
    public Task<bool> AbandonAsync(string key, long token, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("IDEM.ABANDON") { Repeatable = true }.Add(key).Add(token), cancellationToken);

    /// <summary>Describes the record of a key, and changes nothing.</summary>
    public async Task<IdempotencyRecord> InspectAsync(string key, CancellationToken cancellationToken = default)
    {
        var reply = await CallAsync(new Command("IDEM.INSPECT") { Repeatable = true }.Add(key), cancellationToken).ConfigureAwait(false);
        return new(ClaimStates.Read(reply[0]), reply[1].AsInt64(), reply[2].AsString(), reply[3].AsString());
    }

    /// <summary>Gives the unknown outcome of an attempt, which <see cref="InspectAsync"/> names, its result, and fences its owner out.</summary>
    /// <returns>False if the outcome is not unknown, or is another attempt's.</returns>
    public Task<bool> SettleAsync(string key, long attemptId, ReadOnlyMemory<byte> result, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("IDEM.SETTLE").Add(key).Add("ATTEMPT").Add(attemptId).Add(result.Span), cancellationToken);

    /// <summary>Says that an attempt, which <see cref="InspectAsync"/> names, did not run, so that the next request does.</summary>
    /// <returns>False if the outcome is not unknown, or is another attempt's.</returns>
    public Task<bool> FreeAsync(string key, long attemptId, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("IDEM.SETTLE").Add(key).Add("ATTEMPT").Add(attemptId), cancellationToken);

    // The server may have granted a claim whose reply never came, and it would become an unknown outcome for work that
    // never ran. Asking again with the same claim ID yields its token. If it had not arrived, the new one is given back.
    private async Task WithdrawAsync(string key, Command begin) =>
        _ = await CallIfSmallAsync(begin, CancellationToken.None).ConfigureAwait(false) is { } reply && await AbortUnclaimedAsync(key, reply).ConfigureAwait(false);

    private Task<bool> AbortUnclaimedAsync(string key, RespValue reply) =>
        ReadClaim(key, reply) is { State: ClaimState.Acquired } claim ? AbortAsync(key, claim.Token) : Task.FromResult(false);

    private static IdempotencyClaim ReadClaim(string key, RespValue reply) => ClaimStates.Read(reply[0]) switch
    {
        ClaimState.Acquired => new(ClaimState.Acquired, reply[1].AsInt64(), (int)reply[2].AsInt64(), default),
        ClaimState.Completed => new(ClaimState.Completed, 0, 0, reply[1].AsBytes()),
        ClaimState.Unclaimed when reply.AsArray().Count > 1 => new(ClaimState.Unclaimed, 0, (int)reply[1].AsInt64(), default),
        ClaimState.Unknown when reply.AsArray().Count > 1 => new() { State = ClaimState.Unknown, Question = QuestionTurn.Read(key, reply) },
        var state => new(state, 0, 0, default),
    };
}
