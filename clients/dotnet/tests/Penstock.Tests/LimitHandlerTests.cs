using System.Net;
using Penstock.Http;

namespace Penstock.Tests;

internal static class LimitHandlerTests
{
    private static readonly Limit[] OneSlot = [Limit.Concurrency("slots", 1) with { Period = Hour }, Limit.FixedWindow("calls", 100, Hour)];

    public static async Task OnRefusedFindsTheHeadersSet()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", () => "ok").RequireLimit(Unique(), options =>
        {
            (options.Limits, options.LegacyHeaders) = ([Daily("day", 1)], true);
            options.OnRefused = (context, _) =>
            {
                var headers = context.Response.Headers;
                return context.Response.WriteAsync($"{headers["RateLimit"]}|{headers["RateLimit-Policy"]}|{headers["X-RateLimit-Remaining"]}");
            };
        }));

        (await site.GetAsync("/")).Is(200);
        var refusal = await site.GetAsync("/");
        refusal.Is(429, $"{refusal["RateLimit"]}|{refusal["RateLimit-Policy"]}|0");
    }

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
        await Throws<ArgumentOutOfRangeException>(() => client.CheckAsync(subject, new Charge { Wait = TimeSpan.MaxValue }));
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
        await using var vendor = await Site.StartAsync(app => app.Map("/", () => Results.Text("body")));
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
        using var probe = new HttpRequestMessage(HttpMethod.Head, vendor.Url);
        using var unread = await http.SendAsync(probe);
        Equal(4, unread.Content.Headers.ContentLength);
        using var request = new HttpRequestMessage(HttpMethod.Get, vendor.Url);
        using var blocking = await Task.Run(() => http.Send(request));
        Equal(8, (await client.GetUsageAsync(subject)).Limits[1].Used);
    }

    // The server's clock cannot be stopped, so the pauses are whole hours.
    public static async Task A429PausesEveryWorkerForNoLongerThanTheBound()
    {
        using var first = Connect();
        using var second = Connect();
        foreach (var (after, hours) in new[] { ("7200", 2), (Vendor.Date.AddHours(4).ToString("R"), 4), ("86400", 6) })
        {
            var (subject, vendor) = (new LimitSubject(Unique()) { Limits = OneSlot }, new Vendor(after));
            using var unlucky = Worker(first, subject, vendor);
            using var other = Worker(second, subject, vendor);
            Equal(HttpStatusCode.TooManyRequests, (await unlucky.GetAsync(Vendor.Url)).StatusCode);
            await Eventually(async () => (await first.GetUsageAsync(subject)).Limits[0].Used == 0);
            Equal(hours, Math.Round((await Throws<LimitRefusedException>(() => other.GetAsync(Vendor.Url))).Decision.RetryAfter / Hour), after);
            Equal(1, vendor.Runs.Count);
        }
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

    private static HttpClient Worker(PenstockClient client, LimitSubject subject, HttpMessageHandler? vendor = null) =>
        new(new LimitHandler(client, subject.Policy, new() { Limits = subject.Limits, Wait = Hour, MaxPause = 6 * Hour })
        {
            InnerHandler = vendor ?? new SocketsHttpHandler { UseProxy = false },
        });

    // A newcomer would have to outlast the permit of each that waits.
    private static Task InLineAsync(PenstockClient client, LimitSubject subject, int waiters) =>
        Eventually(async () => Math.Round((await client.GetUsageAsync(subject)).Limits[0].RetryAfter / Hour) == waiters + 1);

    /// <summary>Answers 429, by a clock that stands still.</summary>
    private sealed class Vendor(string retryAfter) : HttpMessageHandler
    {
        public const string Url = "http://vendor.test";

        public static readonly DateTimeOffset Date = DateTimeOffset.UnixEpoch;

        public Runs Runs { get; } = new();

        protected override Task<HttpResponseMessage> SendAsync(HttpRequestMessage request, CancellationToken cancellationToken)
        {
            Runs.Next();
            return Task.FromResult(new HttpResponseMessage(HttpStatusCode.TooManyRequests) { Headers = { { "Date", Date.ToString("R") }, { "Retry-After", retryAfter } } });
        }
    }
}
