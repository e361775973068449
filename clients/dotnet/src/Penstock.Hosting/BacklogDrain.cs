using Microsoft.Extensions.Hosting;

namespace Penstock;

/// <summary>Holds a stopping host, within its shutdown timeout, until a client's backlog has reached the server.</summary>
internal sealed class BacklogDrain(PenstockClient client) : IHostedLifecycleService
{
    // This comes after the web server and the workers have stopped, so nothing is added later.
    public Task StoppedAsync(CancellationToken cancellationToken) => client.Backlog.DrainAsync(cancellationToken);

    public Task StartingAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StartAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StartedAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StoppingAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;
}
