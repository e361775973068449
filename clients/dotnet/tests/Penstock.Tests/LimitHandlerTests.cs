using Penstock.Http;

namespace Penstock.Tests;

internal static class LimitHandlerTests
{
    private static readonly Limit[] OneSlot = [Limit.Concurrency("slots", 1) with { Period = Hour }, Limit.FixedWindow("calls", 100, Hour)];

    public static async Task WaitersAreServedInOrderAndOneThatIsCancelledSpendsNothing()
    {
        using var client = Connect(configure: options => options.MaxParkedCalls = 1);
        using var cancel = new CancellationTokenSource();
        var (subject, patient) = (new LimitSubject(Unique()) { Limits = OneSlot }, new Charge { Wait = Hour });
        var held = await client.CheckAsync(subject, patient);
        var waiters = new List<Task<LimitDecision>>();
        foreach (var token in new[] { default, cancel.Token, default })
        {
            waiters.Add(client.CheckAsync(subject, patient, token));
            await InLineAsync(client, subject, waiters.Count);
        }
        await cancel.CancelAsync();
        await Throws<OperationCanceledException>(() => waiters[1]);
        await InLineAsync(client, subject, 2);

        foreach (var waiter in new[] { waiters[0], waiters[2] })
        {
            await client.ReleasePermitAsync(subject, held.Permit);
            True((held = await waiter).IsAllowed);
        }
        Equal(3, (await client.GetUsageAsync(subject)).Limits[1].Used);
    }

    public static async Task ARawCheckMayNotWaitOnASharedConnection()
    {
        using var client = Connect();
        await Throws<ArgumentException>(() => client.ExecuteAsync("LIMIT", [Unique(), 1, 1000, "WAIT", 1]));
        await Throws<ArgumentException>(() => client.ExecuteAsync("POLICY.CHECK", ["api", "WAIT", 1]));
        Equal("allowed", (await client.ExecuteAsync("POLICY.CHECK", ["api", "TENANT", "wait", "BRIEF"]))[0].AsString());
    }

    public static async Task APermitIsHeldUntilItsResponseIsDone()
    {
        await using var vendor = await Site.StartAsync(app => app.MapGet("/", () => "body"));
        using var client = Connect();
        var subject = new LimitSubject(Unique()) { Limits = OneSlot };
        using var http = Worker(client, subject);
        foreach (var finish in new Func<HttpResponseMessage, Task>[]
        {
            response => Task.Run(response.Dispose),
            async response => Equal("body", await response.Content.ReadAsStringAsync()),
            async response => await (await response.Content.ReadAsStreamAsync()).CopyToAsync(Stream.Null),
        })
        {
            using var response = await http.GetAsync(vendor.Url, HttpCompletionOption.ResponseHeadersRead);
            Equal("text/plain", response.Content.Headers.ContentType?.MediaType);
            var next = http.GetStringAsync(vendor.Url);
            await InLineAsync(client, subject, 1);
            await finish(response);
            Equal("body", await next);
        }
        using var request = new HttpRequestMessage(HttpMethod.Get, vendor.Url);
        using var blocking = await Task.Run(() => http.Send(request));
        Equal(7, (await client.GetUsageAsync(subject)).Limits[1].Used);
    }

    public static async Task A429PausesEveryWorkerForNoLongerThanTheBound()
    {
        var runs = new Runs();
        await using var vendor = await Site.StartAsync(app => app.MapGet("/", (HttpResponse response, string after) =>
        {
            runs.Next();
            (response.StatusCode, response.Headers.RetryAfter) = (429, after);
        }));
        using var first = Connect();
        using var second = Connect();
        foreach (var (after, seconds) in new[] { ("120", 120), (DateTimeOffset.UtcNow.AddSeconds(200).ToString("R"), 200), ("86400", 300) })
        {
            var subject = new LimitSubject(Unique()) { Limits = OneSlot };
            using var unlucky = Worker(first, subject);
            using var other = Worker(second, subject);
            var url = $"{vendor.Url}/?after={Uri.EscapeDataString(after)}";
            Equal(429, (int)(await unlucky.GetAsync(url)).StatusCode);
            await Eventually(async () => (await first.GetUsageAsync(subject)).Limits[0].Used == 0);
            var wait = (await Throws<LimitRefusedException>(() => other.GetAsync(url))).Decision.RetryAfter;
            True((wait - TimeSpan.FromSeconds(seconds)).Duration() < Patience, $"whether {wait} suits {after}");
        }
        Equal(3, runs.Count);
    }

    public static async Task TheGuideHoldsCallsToAPolicy()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", () => "body"), builder =>
        {
            var rate = Limit.TokenBucket("rate", 10, TimeSpan.FromSeconds(1)) with { Burst = 1 };
            builder.Services.AddHttpClient("vendor").AddHttpMessageHandler(services =>
                new LimitHandler(services.GetRequiredService<PenstockClient>(), "vendor", new() { Limits = [rate] }));
        });

        using var http = site.Services.GetRequiredService<IHttpClientFactory>().CreateClient("vendor");
        Equal("body", await http.GetStringAsync(site.Url));
    }

    private static HttpClient Worker(PenstockClient client, LimitSubject subject) =>
        new(new LimitHandler(client, subject.Policy, new() { Limits = subject.Limits }) { InnerHandler = new SocketsHttpHandler { UseProxy = false } });

    // A newcomer would have to outlast the permit of each that waits.
    private static Task InLineAsync(PenstockClient client, LimitSubject subject, int waiters) =>
        Eventually(async () => Math.Round((await client.GetUsageAsync(subject)).Limits[0].RetryAfter / Hour) == waiters + 1);
}
