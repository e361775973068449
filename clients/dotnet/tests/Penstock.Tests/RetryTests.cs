using System.Net;
using System.Net.Http.Json;
using System.Net.Sockets;
using System.Reflection;
using System.Text;
using Penstock.Http;

namespace Penstock.Tests;

internal static class RetryTests
{
    public static async Task APaymentWhoseAnswerIsLostRunsOnce()
    {
        var (runs, arrivals) = (new Runs(), new Runs());
        await using var site = await Site.StartAsync(app => app.MapPost("/payments", runs.Next).RequireIdempotency(), pipeline: app =>
        {
            app.Use(async (context, next) =>
            {
                if (arrivals.Next() > 1)
                {
                    await next(context);
                    return;
                }
                context.Response.Body = Stream.Null;
                await next(context);
                context.Abort();
            });
            app.UsePenstock();
        });
        var (url, order) = (site.Url + "/payments", new { Amount = 5 });

        using var http = new HttpClient(new RetryHandler { HonorsKeys = true, InnerHandler = new SocketsHttpHandler() });
        using var response = await http.PostAsJsonAsync(url, order);
        await ProblemException.ThrowIfFailedAsync(response);

        Equal(("1", 2), (await response.Content.ReadAsStringAsync(), arrivals.Count));
    }

    public static async Task TheSocketsHandlerDoesNotResendAPostWithoutContent()
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        var arrivals = new Runs();
        _ = Task.Run(async () =>
        {
            while (true)
            {
                using var reader = new StreamReader((await listener.AcceptTcpClientAsync()).GetStream());
                while (!string.IsNullOrEmpty(await reader.ReadLineAsync()))
                {
                }
                arrivals.Next();
            }
        });
        var url = $"http://{listener.LocalEndpoint}";
        using var http = new HttpClient(new RetryHandler { InnerHandler = new SocketsHttpHandler { UseProxy = false } });
        True((await Throws<OutcomeUnknownException>(() => http.PostAsync(url, null))).Key.Length > 0);
        Equal(1, arrivals.Count);

        using var bare = new HttpClient(new SocketsHttpHandler { UseProxy = false });
        await Throws<HttpRequestException>(() => bare.PostAsync(url, null));
        True(arrivals.Count > 2, "whether it resends when left alone");
    }

    public static async Task ARefusalAfterARedirectIsNoProofThatNothingRan()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app =>
        {
            app.MapPost("/payments", () => Results.Redirect($"/receipts/{runs.Next()}"));
            app.MapGet("/receipts/{id}", () => Results.StatusCode(429));
        });
        using var http = new HttpClient(new RetryHandler { InnerHandler = new SocketsHttpHandler { UseProxy = false } });
        using var response = await http.PostAsync(site.Url + "/payments", null);
        Equal((HttpStatusCode.TooManyRequests, 1), (response.StatusCode, runs.Count));
    }

    public static async Task OnlyWhatIsSafeIsRetried()
    {
        foreach (var (first, plain, honoured) in new (Func<HttpResponseMessage>, int, int)[]
        {
            (() => throw new HttpRequestException(HttpRequestError.ConnectionError), 2, 2),
            (() => throw new HttpRequestException(HttpRequestError.ResponseEnded), 1, 2),
            (() => throw new InvalidOperationException(), 1, 1),
            (() => Refusal(429, ProblemTypes.LimitExceeded, 1), 2, 2),
            (() => Refusal(409, ProblemTypes.InProgress, 1), 2, 2),
            (() => Refusal(503, ProblemTypes.StoreUnavailable, 1), 2, 2),
            (() => Refusal(503, ProblemTypes.NotSaved, 1), 1, 2),
            (() => Refusal(409, ProblemTypes.OutcomeUnknown, 1), 1, 2),
            (() => Refusal(409, ProblemTypes.OutcomeUnknown), 1, 1),
            (() => Refusal(503), 1, 2),
            (() => Refusal(503, seconds: 1), 1, 2), // as a gateway's error page has it
            (() => Refusal(409), 1, 1),
            (() => Refusal(502, ProblemTypes.UpstreamUnreachable), 2, 2),
            (() => Refusal(502, ProblemTypes.UpstreamLost), 1, 2),
            (() => Refusal(500), 1, 1),
        })
        {
            foreach (var (honors, want) in new[] { (false, plain), (true, honoured) })
            {
                var service = new Replies(first);
                await ((Task)service.PostAsync(honors)).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
                Equal((want, 1), (service.Sent.Count, service.Sent.Distinct().Count()));
                Contains(" order", service.Sent[0]);
            }
        }
    }

    public static async Task RetryAfterIsObeyedWithinTheBudget()
    {
        static HttpResponseMessage Slow() => Refusal(429, ProblemTypes.LimitExceeded, 20);
        var service = new Replies(Slow, Slow);
        using var response = await service.PostAsync(false);
        True(service.Clock.Waited.TotalSeconds is > 20 and < 21);
        var problem = await Throws<ProblemException>(() => ProblemException.ThrowIfFailedAsync(response));
        Equal((ProblemTypes.LimitExceeded, TimeSpan.FromSeconds(20)), (problem.Type, problem.RetryAfter));
        Contains(ProblemTypes.LimitExceeded, await response.Content.ReadAsStringAsync());
    }

    public static async Task ARefusalDoesNotHideAnAttemptThatMayHaveRun()
    {
        foreach (var first in new Func<HttpResponseMessage>[] { () => throw new IOException(), () => Refusal(409, ProblemTypes.InProgress) })
        {
            foreach (var last in new[] { Refusal(429, seconds: 3600), Refusal(409, ProblemTypes.OtherCredentials), Refusal(402, ProblemTypes.OutOfCredit), Refusal(401), Refusal(403) })
            {
                True((await Throws<OutcomeUnknownException>(() => new Replies(first, () => last).PostAsync(true))).InnerException is ProblemException);
            }
            using var declined = await new Replies(first, () => Refusal(402)).PostAsync(true);
            Equal(HttpStatusCode.PaymentRequired, declined.StatusCode);
        }
    }

    public static void TheTypesAreThoseOfTheSharedFormat()
    {
        var manual = File.ReadAllText(Path.Combine(Setting("ROOT"), "docs", "reference", "shared-format.md"));
        foreach (var field in typeof(ProblemTypes).GetFields(BindingFlags.Public | BindingFlags.Static))
        {
            True(manual.Contains($"| `{field.GetValue(null)}` |".Replace(ProblemTypes.Prefix, "", StringComparison.Ordinal), StringComparison.Ordinal), field.Name);
        }
    }

    private static HttpResponseMessage Refusal(int status, string? type = null, int seconds = 0) => new((HttpStatusCode)status)
    {
        Content = new StringContent($$"""{"type": "{{type}}"}""", Encoding.UTF8, "application/problem+json"),
        Headers = { RetryAfter = seconds > 0 ? new(TimeSpan.FromSeconds(seconds)) : null },
    };

    /// <summary>Gives each of its replies once, and then a 200.</summary>
    private sealed class Replies(params Func<HttpResponseMessage>[] next) : HttpMessageHandler
    {
        public List<string> Sent { get; } = [];

        public SkippingTime Clock { get; } = new();

        public async Task<HttpResponseMessage> PostAsync(bool honors)
        {
            using var http = new HttpClient(new RetryHandler(Clock) { HonorsKeys = honors, InnerHandler = this });
            return await http.PostAsync("http://service.test", new StreamContent(new MemoryStream("order"u8.ToArray())));
        }

        protected override async Task<HttpResponseMessage> SendAsync(HttpRequestMessage request, CancellationToken cancellationToken)
        {
            Sent.Add($"{request.Headers.GetValues("Idempotency-Key").Single()} {await request.Content!.ReadAsStringAsync(cancellationToken)}");
            return Sent.Count <= next.Length ? next[Sent.Count - 1]() : new(HttpStatusCode.OK);
        }
    }

    /// <summary>A clock that leaps over each wait.</summary>
    private sealed class SkippingTime : TimeProvider
    {
        public TimeSpan Waited { get; private set; }

        public override long TimestampFrequency => TimeSpan.TicksPerSecond;

        public override long GetTimestamp() => Waited.Ticks;

        public override ITimer CreateTimer(TimerCallback callback, object? state, TimeSpan dueTime, TimeSpan period)
        {
            Waited += dueTime;
            return base.CreateTimer(callback, state, TimeSpan.Zero, period);
        }
    }
}
