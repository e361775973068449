using System.Diagnostics;
using System.Reflection;
using System.Text.Json;

namespace Penstock.Tests;

/// <summary>Runs the public static methods of every class whose name ends in Tests, and prints a line of JSON for each.</summary>
internal static class Runner
{
    public static async Task<int> RunAsync(string filter)
    {
        // Some tests block a thread on purpose, as synchronous callers do.
        ThreadPool.SetMinThreads(16, 16);
        var tests = typeof(Runner).Assembly.GetTypes()
            .Where(type => type.Name.EndsWith("Tests", StringComparison.Ordinal))
            .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
            .Select(method => (Name: $"{method.DeclaringType!.Name[..^"Tests".Length]}/{method.Name}", Method: method))
            .Where(test => test.Name.Contains(filter, StringComparison.Ordinal))
            .ToList();

        var failures = 0;
        await Parallel.ForEachAsync(tests, new ParallelOptions { MaxDegreeOfParallelism = 4 }, async (test, _) =>
        {
            var clock = Stopwatch.StartNew();
            var failure = await FailureOf(test.Method);
            Interlocked.Add(ref failures, failure is null ? 0 : 1);
            Console.WriteLine(JsonSerializer.Serialize(new { msg = "test", name = test.Name, took = clock.Elapsed.TotalSeconds, failure }));
        });
        Console.WriteLine("""{"msg":"done"}""");
        return failures == 0 && tests.Count > 0 ? 0 : 1;
    }

    private static async Task<string?> FailureOf(MethodInfo test)
    {
        using var log = TestLog.Current.Value = new();
        try
        {
            await Task.Run(() => test.Invoke(null, BindingFlags.DoNotWrapExceptions, null, null, null) as Task ?? Task.CompletedTask)
                .WaitAsync(2 * Patience);
            return null;
        }
        catch (Exception e)
        {
            return $"{e}{log}";
        }
    }
}
