using Microsoft.Extensions.Options;

namespace Penstock.Tests;

internal static class OverloadTests
{
    public static void TheSharesAreThoseOfGo()
    {
        FormatTests.Each("middleware", "shed", vector => Equal(
            string.Join(' ', vector["slots"]!.AsArray()),
            string.Join(' ', Enum.GetValues<ShedPriority>().Order().Select(new ShedOptions { Capacity = (int)vector["capacity"]! }.SlotsFor))));
        FormatTests.Each("middleware", "reserve", vector => Equal(
            Limit.Concurrency("unreserved", (long)vector["unreserved"]!) with { Per = LimitScope.All },
            new ReserveOptions { Capacity = (long)vector["capacity"]!, Share = (double)vector["share"]! }.ToPolicy().Limits.Single()));
    }

    public static async Task ReadsAreShedBeforeWrites()
    {
        var work = new Work();
        await using var site = await Site.StartAsync(work.Map, penstock => penstock.AddShed(4), pipeline: app => app.UsePenstockShed().UsePenstock());

        var reads = Times(2, _ => site.GetAsync("/hold"));
        await work.HasAsync(2);
        (await site.GetAsync("/")).IsProblem(Problem.Overloaded).Has("Retry-After", "1");
        (await site.PostAsync("/", "k")).Is(200);
        work.Done.SetResult();
        True((await reads).All(read => read.Status == 200));
        await Times(5, _ => site.GetAsync("/throw"));
        await Eventually(async () => (await site.GetAsync("/")).Status == 200);
    }

    public static async Task AFleetKeepsRoomForCriticalRequests()
    {
        var (work, fleet) = (new Work(), Unique());
        Task<Site> Start(long capacity) => Site.StartAsync(work.Map, penstock => penstock.AddReserve(options =>
            (options.Name, options.Capacity, options.Timeout, options.Critical) = (fleet, capacity, Patience, context => context.Request.Path == "/pay")));
        await using var a = await Start(3);
        await using var b = await Start(3);

        var held = Task.WhenAll(a.GetAsync("/hold"), b.GetAsync("/hold"));
        await work.HasAsync(2);
        (await a.GetAsync("/")).IsProblem(Problem.Overloaded).Has("Retry-After", "1").Has("RateLimit", null);
        (await b.GetAsync("/pay")).Is(200);
        (await b.GetAsync("/", "X-Tenant: staff")).Is(200);
        (await b.GetAsync("/", "X-Tenant: banned")).IsProblem(Problem.Blocked);
        work.Done.SetResult();
        await held;
        (await a.GetAsync("/")).Is(200);
        Contains("leave room", (await Throws<OptionsValidationException>(() => Start(1))).Message);
    }

    private sealed class Work
    {
        private readonly Runs _held = new();

        public TaskCompletionSource Done { get; } = Signal();

        public Task HasAsync(int count) => Eventually(() => Task.FromResult(_held.Count == count));

        public void Map(WebApplication app) => app.Map("/{what?}", (string? what) =>
            what == "throw" ? throw new InvalidOperationException() : what == "hold" && _held.Next() > 0 ? Done.Task : Task.CompletedTask);
    }
}
