namespace Penstock;

/// <summary>Work that waits for the end of the request's database transaction, since others see its writes only then.</summary>
internal sealed class AfterTransaction : IAsyncDisposable
{
    private static readonly AsyncLocal<AfterTransaction?> Current = new();

    private readonly Lock _gate = new();
    private List<Func<Task>>? _waiting = [];

    /// <summary>Collects the work of the calling method, and of all that it calls, until the result is disposed.</summary>
    public static AfterTransaction Begin() => Current.Value = new();

    /// <param name="work">Must not throw.</param>
    /// <returns>False if no transaction is open.</returns>
    public static bool TryAdd(Func<Task> work)
    {
        if (Current.Value is not { } current)
        {
            return false;
        }
        lock (current._gate)
        {
            current._waiting?.Add(work);
            return current._waiting is not null;
        }
    }

    /// <summary>Does the work in the order in which it came, so that a lock outlasts the invalidations made under it.</summary>
    public async ValueTask DisposeAsync()
    {
        List<Func<Task>>? waiting;
        lock (_gate)
        {
            (waiting, _waiting) = (_waiting, null);
        }
        foreach (var work in waiting ?? [])
        {
            await work();
        }
    }
}
