namespace Penstock;

/// <summary>Sends invalidations, and repeats those that an outage stopped until they land.</summary>
internal sealed class Invalidations(PenstockClient client, LocalValues local)
{
    private int _owed;

    /// <summary>Whether the server may still hold an entry that this process has invalidated. Only the server knows which.</summary>
    public bool AreOwed => Volatile.Read(ref _owed) > 0;

    /// <summary>If an outage or a cancellation stops the call, this throws and goes on trying in the background.</summary>
    public Task SendAsync(string[] keys, string[] tags, CancellationToken cancellationToken)
    {
        // Until a commit, any reader can fill the entry again with the old data.
        AfterTransaction.TryAdd(() => client.TryAsync(() => SendNowAsync(keys, tags, CancellationToken.None)));
        return SendNowAsync(keys, tags, cancellationToken);
    }

    private async Task SendNowAsync(string[] keys, string[] tags, CancellationToken cancellationToken)
    {
        local.Remove(keys, tags);
        try
        {
            await client.InvalidateAsync(keys, tags, cancellationToken).ConfigureAwait(false);
        }
        catch (Exception e) when (e is PenstockException { MayPass: true } or OperationCanceledException)
        {
            _ = RetryAsync(keys, tags);
            throw;
        }
    }

    private async Task RetryAsync(string[] keys, string[] tags)
    {
        Interlocked.Increment(ref _owed);
        try
        {
            await client.Backlog.RetryAsync(() => client.InvalidateAsync(keys, tags), TimeSpan.MaxValue).ConfigureAwait(false);
        }
        finally
        {
            Interlocked.Decrement(ref _owed);
        }
    }
}
