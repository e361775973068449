namespace Penstock;

/// <summary>The callbacks of a response, which are called in reverse as the server calls its own.</summary>
internal sealed class Callbacks : Stack<Func<Task>>
{
    public async Task CallAsync()
    {
        while (TryPop(out var callback))
        {
            await callback();
        }
    }
}
