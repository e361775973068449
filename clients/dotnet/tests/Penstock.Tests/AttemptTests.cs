namespace Penstock.Tests;

internal static class AttemptTests
{
    public static async Task LoginsThatSucceedTogetherAllPass()
    {
        const int logins = 3;
        var (arrived, all) = (0, Signal());
        var failures = Limit.FixedWindow("failures", 1, TimeSpan.FromHours(1)) with { Per = LimitScope.Address, Penalty = TimeSpan.FromHours(1) };
        long Arrive(HttpContext context)
        {
            if (Interlocked.Increment(ref arrived) == logins)
            {
                all.SetResult();
            }
            return 1;
        }

        await using var site = await Site.StartAsync(
            app => app.MapGet("/", () => all.Task)
                .RequireLimit(Unique(), options => (options.Limits, options.CountStatuses, options.Cost) = ([failures], [401], Arrive)),
            penstock => penstock.Services.AddSingleton<TimeProvider>(new ManualTime()));

        foreach (var answer in await Task.WhenAll(Enumerable.Range(0, logins).Select(_ => site.GetAsync("/"))))
        {
            answer.Is(200);
        }
    }
}
