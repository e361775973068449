using System.Collections.Concurrent;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;

namespace Penstock;

/// <summary>Asks resolvers about unknown outcomes, and stores what they answer.</summary>
internal sealed class Questions(PenstockClient client, Reporter reporter, IServiceScopeFactory scopes, IHostApplicationLifetime lifetime)
{
    private const int QuestionsPerSearch = 100;

    private static readonly TimeSpan SearchGap = TimeSpan.FromSeconds(1);
    private static readonly TimeSpan AnswerTime = TimeSpan.FromSeconds(5);

    private readonly ConcurrentDictionary<string, bool> _searching = new();

    /// <summary>Gets what the store keeps of a request for its resolver.</summary>
    public static string About(HttpRequest request) => $"{request.Method} {request.Headers.Host} {request.Target()}";

    /// <summary>Starts the questions in the background, once for each resolver.</summary>
    public void Watch(IdempotencyOptions options)
    {
        if (_searching.TryAdd(options.Resolver!.Name, true))
        {
            using (ExecutionContext.SuppressFlow())
            {
                _ = Task.Run(() => KeepSearchingAsync(options, lifetime.ApplicationStopping));
            }
        }
    }

    /// <summary>Uses a turn to ask.</summary>
    /// <returns>Whether the record has moved on.</returns>
    public async Task<bool> ResolveAsync(IdempotencyOptions options, QuestionTurn turn)
    {
        try
        {
            var (result, failure) = await AskAsync(options, turn);
            if (failure is not null)
            {
                Report("unresolved", failure);
                await client.WithinAsync(options.StoreTimeout, ct => client.PostponeAsync(turn.Key, turn.AttemptId, ct));
                return false;
            }
            var stored = await client.WithinAsync(options.StoreTimeout, ct =>
                result.IsEmpty ? client.FreeAsync(turn.Key, turn.AttemptId, ct) : client.SettleAsync(turn.Key, turn.AttemptId, result, ct));
            if (stored) // or else its owner or an operator came first
            {
                Report(result.IsEmpty ? "resolved_not_run" : "resolved_ran");
            }
            return true;
        }
        catch (PenstockException e)
        {
            Report("resolve_error", e);
            return false;
        }
    }

    private async Task KeepSearchingAsync(IdempotencyOptions options, CancellationToken stopping)
    {
        while (true)
        {
            try
            {
                await Task.Delay(SearchGap, client.Time, stopping);
                await SearchAsync(options, stopping);
            }
            catch (PenstockException e)
            {
                Report("resolve_error", e);
            }
            catch (Exception e) when (e is OperationCanceledException or ObjectDisposedException)
            {
                return;
            }
        }
    }

    private async Task SearchAsync(IdempotencyOptions options, CancellationToken stopping)
    {
        for (var asked = 0; asked < QuestionsPerSearch; asked++)
        {
            if (await client.WithinAsync(options.StoreTimeout, ct => client.NextQuestionAsync(options.Resolver!.Name, ct), stopping) is not { } turn)
            {
                return;
            }
            await ResolveAsync(options, turn);
        }
    }

    /// <returns>The result to store, which is empty for an attempt that did not run, or why there is no answer.</returns>
    private async Task<(ReadOnlyMemory<byte> Result, Exception? Failure)> AskAsync(IdempotencyOptions options, QuestionTurn turn)
    {
        try
        {
            using var deadline = new CancellationTokenSource(AnswerTime, client.Time);
            await using var scope = scopes.CreateAsyncScope();
            var answer = await options.Resolver!.Ask(Read(turn), scope.ServiceProvider, deadline.Token);
            deadline.Token.ThrowIfCancellationRequested(); // a look-up that was cut short may seem to have found nothing
            var result = answer.Response?.Encode() ?? default;
            return result.Length <= options.MaxResponseSize
                ? (result, null)
                : (default, new InvalidDataException($"The resolver's response has more than {options.MaxResponseSize} bytes."));
        }
        catch (Exception e)
        {
            return (default, e);
        }
    }

    private static IdempotencyQuestion Read(QuestionTurn turn) =>
        (turn.Key.Split(':').Select(Uri.UnescapeDataString).ToArray(), turn.About.Split(' ', 3))
            is (["penstock", "idem", var tenant, var caller, var key], [var method, var host, var target])
            ? new(key, tenant, caller, turn.Attempt, method, host, target)
            : throw new InvalidDataException($"The record {turn.Key} was not made by the middleware.");

    private void Report(string outcome, Exception? failure = null) => reporter.Report(IdempotencyMiddleware.Kind, outcome, failure);
}
