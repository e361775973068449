using System.Collections.Concurrent;

namespace Penstock;

/// <summary>Sends invalidations, and repeats those that an outage stopped until they land.</summary>
internal sealed class Invalidations(PenstockClient client)
{
    // The latest retry of each tag that has not landed.
    private readonly ConcurrentDictionary<string, Task> _owed = new();

    /// <summary>Whether the server may still hold an entry with one of the tags that this process has invalidated.</summary>
    public bool Owes(IEnumerable<string> tags) => !_owed.IsEmpty && tags.Any(_owed.ContainsKey);

    /// <summary>If an outage or a cancellation stops the call, this throws and goes on trying in the background.</summary>
    public async Task SendAsync(string[] keys, string[] tags, CancellationToken cancellationToken)
    {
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
        Task retry = client.Backlog.RetryAsync(() => client.InvalidateAsync(keys, tags), TimeSpan.MaxValue);
        Array.ForEach(tags, tag => _owed[tag] = retry);
        await retry.ConfigureAwait(false);
        Array.ForEach(tags, tag => _owed.TryRemove(KeyValuePair.Create(tag, retry)));
    }
}
