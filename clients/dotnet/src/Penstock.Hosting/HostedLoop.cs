using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Runs a worker, a schedule or a candidacy for the life of the host.</summary>
internal sealed class HostedLoop(IServiceProvider services, Func<HostedLoop, CancellationToken, Task> run) : BackgroundService
{
    // How long past the host's own deadline a loop may take to give back what it holds.
    private static readonly TimeSpan Grace = TimeSpan.FromSeconds(3);

    private readonly CancellationTokenSource _hurry = new();

    public PenstockClient Client { get; } = services.GetRequiredService<PenstockClient>();

    /// <summary>Cancelled when the host stops waiting for a graceful stop.</summary>
    public CancellationToken Hurry => _hurry.Token;

    public T OptionsOf<T>(string name) => services.GetRequiredService<IOptionsMonitor<T>>().Get(name);

    /// <summary>Gives each call of a handler a scope of its own.</summary>
    public Func<T, CancellationToken, Task> Scoped<T>(Func<T, IServiceProvider, CancellationToken, Task> handler) => async (input, cancel) =>
    {
        var scope = services.CreateAsyncScope();
        await using (scope.ConfigureAwait(false))
        {
            await handler(input, scope.ServiceProvider, cancel).ConfigureAwait(false);
        }
    };

    public override async Task StopAsync(CancellationToken cancellationToken)
    {
        await base.StopAsync(cancellationToken).ConfigureAwait(false);
        if (ExecuteTask is { IsCompleted: false } loop)
        {
            await _hurry.CancelAsync().ConfigureAwait(false);
            await loop.WaitAsync(Grace, Client.Time, CancellationToken.None).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }
    }

    protected override async Task ExecuteAsync(CancellationToken stoppingToken)
    {
        // The host stops its services in turn. This lets all the workers drain together.
        var stopping = services.GetService<IHostApplicationLifetime>()?.ApplicationStopping ?? CancellationToken.None;
        using var stop = CancellationTokenSource.CreateLinkedTokenSource(stoppingToken, stopping);
        await run(this, stop.Token).ConfigureAwait(false);
    }
}
