namespace Penstock;

/// <summary>Which connections a command may use.</summary>
internal enum Lane
{
    /// <summary>The connection for commands whose size and time are known to be small.</summary>
    Shared,

    /// <summary>A second shared connection, for the application's own commands, whose replies may have any size.</summary>
    Raw,

    /// <summary>A connection to itself, since its reply may be large.</summary>
    Fetching,

    /// <summary>A connection to itself, since it may be slow.</summary>
    Script,

    /// <summary>A connection to itself, since it is large.</summary>
    Sending,
}

/// <summary>Keeps small calls from queueing behind large or slow ones.</summary>
internal sealed class Lanes(Dialer dialer, ParkedLines own, TimeSpan timeout) : IDisposable
{
    /// <summary>The largest command or value that travels on the shared connection.</summary>
    public const int MaxShared = 64 << 10;

    // How many calls of a lane have a connection at once. The others wait their turn.
    private const int Width = 16;

    private readonly SharedLine _shared = new(dialer, timeout);
    private readonly SharedLine _raw = new(dialer, timeout);
    private readonly SemaphoreSlim _fetching = new(Width);
    private readonly SemaphoreSlim _scripts = new(Width);
    private readonly SemaphoreSlim _sending = new(Width);

    public Task<RespValue> SendAsync(Command command, CancellationToken cancellationToken) =>
        (command.Size > MaxShared ? Lane.Sending : command.Lane) switch
        {
            Lane.Shared => _shared.SendAsync(command, cancellationToken),
            Lane.Raw => _raw.SendAsync(command, cancellationToken),
            Lane.Fetching => SendAloneAsync(_fetching, command, cancellationToken),
            Lane.Script => SendAloneAsync(_scripts, command, cancellationToken),
            _ => SendAloneAsync(_sending, command, cancellationToken),
        };

    public void Dispose()
    {
        _shared.Dispose();
        _raw.Dispose();
    }

    private async Task<RespValue> SendAloneAsync(SemaphoreSlim turns, Command command, CancellationToken cancellationToken)
    {
        try
        {
            if (!await turns.WaitAsync(timeout, cancellationToken).ConfigureAwait(false))
            {
                throw PenstockException.Outage(new TimeoutException($"Other large calls took every connection for {timeout}."), notSent: true);
            }
        }
        catch (OperationCanceledException)
        {
            throw new UnsentException(cancellationToken);
        }
        try
        {
            return await own.SendAsync(command, TimeSpan.Zero, cancellationToken).ConfigureAwait(false);
        }
        finally
        {
            turns.Release();
        }
    }
}
