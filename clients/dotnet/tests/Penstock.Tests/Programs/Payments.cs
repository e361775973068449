using System.Diagnostics;
using System.Text.Json;

namespace Penstock.Tests;

/// <summary>The service of examples/payments, which stalls before its commit or dies after it if a request's X-Fault says so.</summary>
internal static class Payments
{
    public static async Task<int> ServeAsync(string server, string postgres)
    {
        var builder = Site.NewBuilder();
        builder.Services.AddPenstock(server);
        await using var source = PgDataSource.Create(postgres, "postgres", 4);
        await using var app = builder.Build();
        app.Use((context, next) =>
        {
            context.Response.OnStarting(() => context.Request.Headers["X-Fault"] == "die" ? DieAsync() : Task.CompletedTask);
            return next(context);
        });
        app.UsePenstock();
        app.MapPost("/payments", async (Payment payment, HttpContext context) =>
        {
            var id = await Bank.RunAsync(context, $"INSERT INTO payments (amount, key) VALUES ({payment.Amount}, '') RETURNING id");
            if (context.Request.Headers["X-Fault"] == "stall")
            {
                Console.WriteLine(JsonSerializer.Serialize(new { msg = "stalled" }));
                await Task.Delay(Timeout.Infinite);
            }
            return Results.Created((string?)null, new { id, payment.Amount });
        }).RequireIdempotency(options => (options.Database, options.Timeout) = (new IdempotencyDatabase(source, "payments"), Patience));
        return await Site.ServeAsync(app);
    }

    private static Task DieAsync()
    {
        Process.GetCurrentProcess().Kill();
        return Task.Delay(Timeout.Infinite);
    }

    private sealed record Payment(long Amount);
}
