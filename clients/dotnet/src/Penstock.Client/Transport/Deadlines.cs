namespace Penstock;

internal static class Deadlines
{
    /// <summary>Makes a call with a deadline shorter than the client's own. Missing it is an outage.</summary>
    public static async Task<T> WithinAsync<T>(
        this PenstockClient client, TimeSpan timeout, Func<CancellationToken, Task<T>> call, CancellationToken cancellationToken = default)
    {
        using var deadline = new CancellationTokenSource(timeout, client.Time);
        using var link = cancellationToken.UnsafeRegister(static deadline => ((CancellationTokenSource)deadline!).Cancel(), deadline);
        try
        {
            return await call(deadline.Token).ConfigureAwait(false);
        }
        catch (OperationCanceledException e)
        {
            cancellationToken.ThrowIfCancellationRequested();
            throw PenstockException.Outage(new TimeoutException($"The server did not answer within {timeout}."), notSent: e is UnsentException);
        }
    }
}

/// <summary>A call was cancelled while it waited for a connection, so its command certainly had no effect.</summary>
internal sealed class UnsentException(CancellationToken cancellationToken) : OperationCanceledException(cancellationToken);
