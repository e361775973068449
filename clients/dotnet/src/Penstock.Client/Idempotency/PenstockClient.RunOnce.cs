using System.Text.Json;

namespace Penstock;

/// <summary>What became of a call to <c>RunOnceAsync</c>.</summary>
/// <param name="State"><see cref="ClaimState.Acquired"/> if this call ran the work; otherwise why it did not.</param>
/// <param name="Value">The result of the work, if it <see cref="IsDone"/>.</param>
public readonly record struct RunOnceResult<T>(ClaimState State, T? Value)
{
    /// <summary>Whether the work has run, now or earlier, so that its message may be acknowledged.</summary>
    public bool IsDone => State is ClaimState.Acquired or ClaimState.Completed;
}

public sealed partial class PenstockClient
{
    /// <summary>Runs work once for a key, such as the id of a message, and gives every later call its result.</summary>
    /// <remarks>
    /// If the work throws or its process dies, the next call runs it again with a higher attempt number, unless the request
    /// says <see cref="OnUnknown.Hold"/>. If the result cannot be stored the call throws, and storing is retried meanwhile.
    /// </remarks>
    /// <typeparam name="T">The result, which is stored as JSON of up to 4 MiB.</typeparam>
    /// <param name="key">Names the work.</param>
    /// <param name="work">Gets the attempt number, and a token that is also cancelled if the key is taken over.</param>
    /// <param name="request">Retention, waiting and the like.</param>
    /// <param name="cancellationToken">Ends the wait, or is passed on to the work.</param>
    public async Task<RunOnceResult<T>> RunOnceAsync<T>(
        string key, Func<int, CancellationToken, Task<T>> work, IdempotencyRequest request = default, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(work);
        request = request with { OnUnknown = request.OnUnknown ?? OnUnknown.Retry };
        var claim = await BeginAsync(key, request, cancellationToken).ConfigureAwait(false);
        if (claim.State != ClaimState.Acquired)
        {
            return new(claim.State, claim.Result.IsEmpty ? default : JsonSerializer.Deserialize<T>(claim.Result.Span, JsonSerializerOptions.Web));
        }

        using var stop = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
        var held = new HeldClaim(this, key, claim.Token, request, stop.Cancel);
        T value;
        byte[] result;
        try
        {
            value = await work(claim.Attempt, stop.Token).ConfigureAwait(false);
            result = JsonSerializer.SerializeToUtf8Bytes(value, JsonSerializerOptions.Web);
        }
        catch
        {
            await held.AbandonAsync().ConfigureAwait(false);
            throw;
        }
        await held.CompleteAsync(result).ConfigureAwait(false);
        return held.Failure is null ? new(ClaimState.Acquired, value) : throw held.Failure;
    }

    /// <summary>Runs work that has no result once for a key. See the generic overload.</summary>
    /// <returns><see cref="ClaimState.Acquired"/> if this call ran the work; otherwise why it did not.</returns>
    public async Task<ClaimState> RunOnceAsync(
        string key, Func<int, CancellationToken, Task> work, IdempotencyRequest request = default, CancellationToken cancellationToken = default)
    {
        ArgumentNullException.ThrowIfNull(work);
        async Task<object?> RunAsync(int attempt, CancellationToken stop)
        {
            await work(attempt, stop).ConfigureAwait(false);
            return null;
        }
        return (await RunOnceAsync(key, RunAsync, request, cancellationToken).ConfigureAwait(false)).State;
    }
}
