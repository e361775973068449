using System.Security.Claims;

namespace Penstock.Tests;

/// <summary>Runs the C# of the guides to locks, jobs and revocation.</summary>
internal static class CoordinationGuideTests
{
    public static async Task TheLockIsHeldDuringTheTransfer()
    {
        using var client = Connect();
        var cancel = CancellationToken.None;
        async Task TransferAsync(long fence, CancellationToken lost)
        {
            True(fence > 0);
            Equal(null, await client.TryLockAsync("account:7", cancellationToken: lost));
        }

        await using var held = await client.LockAsync("account:7", cancellationToken: cancel);
        await TransferAsync(held.Fence, held.Lost); // Lost is cancelled before the lease can expire
    }

    public static async Task TheWorkerSendsTheReceipt()
    {
        var (mailer, receipt) = (new Mailer(), new Receipt(Unique()));
        await using var site = await Site.StartAsync(_ => { }, builder =>
        {
            builder.Services.AddSingleton(mailer);
            builder.Services.AddPenstockWorker<Receipt>("receipts",
                (job, services, cancel) => services.GetRequiredService<Mailer>().SendAsync(job.Value, cancel),
                options => options.Concurrency = 4);
        });

        await site.Services.GetRequiredService<PenstockClient>().EnqueueAsync("receipts", receipt);
        Equal(receipt, await mailer.Sent.Task);
    }

    public static async Task LoggingOutRevokesTheToken()
    {
        var user = new ClaimsPrincipal(new ClaimsIdentity([new Claim("jti", Unique())], "test"));
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.AddRevocation(options => options.Timeout = Patience), pipeline: app =>
        {
            app.Use((context, next) =>
            {
                context.User = user;
                return next(context);
            });
            app.UsePenstock(); // or UsePenstockRevocation, for this check alone
            app.MapPost("/logout", (HttpContext context, PenstockClient client) => client.RevokeTokenAsync(context.User));
        });

        (await site.SendAsync("POST", "/logout", null)).Is(200);
        (await site.SendAsync("POST", "/logout", null)).IsProblem(Problem.TokenRevoked);
    }

    private sealed record Receipt(string OrderId);

    private sealed class Mailer
    {
        public TaskCompletionSource<Receipt> Sent { get; } = new(TaskCreationOptions.RunContinuationsAsynchronously);

        public Task SendAsync(Receipt receipt, CancellationToken cancel)
        {
            cancel.ThrowIfCancellationRequested();
            Sent.TrySetResult(receipt);
            return Task.CompletedTask;
        }
    }
}
