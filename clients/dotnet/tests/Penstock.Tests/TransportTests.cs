using System.Buffers;
using System.Diagnostics;
using System.Diagnostics.Metrics;
using System.Net;
using System.Net.Sockets;
using System.Security.Cryptography.X509Certificates;
using System.Text;
using Microsoft.Extensions.Diagnostics.HealthChecks;

namespace Penstock.Tests;

internal static class TransportTests
{
    public static void RepliesParseHoweverTheyAreSplit()
    {
        var input = Encoding.UTF8.GetBytes("*4\r\n$4\r\na\r\nb\r\n*2\r\n:-7\r\n*0\r\n$-1\r\n*1\r\n*1\r\n-ERR no\r\n+OK\r\n$0\r\n\r\n");
        for (var step = 1; step <= input.Length; step++)
        {
            var (parser, replies, consumed) = (new RespParser(), new List<RespValue>(), 0);
            for (var end = step; consumed < input.Length; end += step)
            {
                var reader = new SequenceReader<byte>(new ReadOnlySequence<byte>(input[consumed..Math.Min(end, input.Length)]));
                while (parser.TryRead(ref reader, out var reply))
                {
                    replies.Add(reply);
                }
                consumed += (int)reader.Consumed;
            }
            Equal("[a\r\nb, [-7, []], nil, [[ERR no]]]|OK|", string.Join('|', replies));
        }
    }

    public static async Task WhatIsNotRespIsRefused()
    {
        string[] inputs =
        [
            "HTTP/1.1 400\r\n", ":x\r\n", "$-2\r\n", "$99999999999\r\n", "$1\r\nab\r\n", "+a\n",
            new('+', 70_000), string.Concat(Enumerable.Repeat("*1\r\n", 200)),
        ];
        foreach (var input in inputs)
        {
            await Throws<InvalidDataException>(() =>
            {
                var reader = new SequenceReader<byte>(new ReadOnlySequence<byte>(Encoding.UTF8.GetBytes(input)));
                return Task.FromResult(new RespParser().TryRead(ref reader, out _));
            });
        }
    }

    public static async Task TheNextAddressTakesOver()
    {
        using var first = new Relay();
        using var second = new Relay();
        first.Cut();
        using var client = Connect($"{first.Address}, {second.Address}");
        await client.PingAsync();
        first.Restore();
        second.Cut();
        await client.PingAsync();
    }

    public static async Task ANodeThatLosesItsValkeyIsLeft()
    {
        var addresses = $"{Setting("NODE")}, {Setting("SERVER")}";
        using var charging = Connect(addresses);
        using var claiming = Connect(addresses);
        using var next = Connect();
        var key = Unique();
        await charging.ExecuteAsync("INCR", [key]);
        await claiming.PingAsync();

        using var valkey = Connect(Setting("VALKEY"));
        await Fails(PenstockError.Unavailable, () => valkey.ExecuteAsync("SHUTDOWN", ["NOSAVE"]));
        await Fails(PenstockError.Unavailable, () => charging.ExecuteAsync("INCR", [key]));
        True((await next.ExecuteAsync("GET", [key])).IsNull);
        Equal(1, (await charging.ExecuteAsync("INCR", [key])).AsInt64());
        Equal(ClaimState.Acquired, (await claiming.BeginAsync(Unique())).State);

        using var late = Connect(addresses);
        Equal(2, (await late.ExecuteAsync("INCR", [key])).AsInt64());
    }

    public static async Task WhatAStoppingNodeDidNotRunGoesToTheNext()
    {
        using var stopping = new TcpListener(IPAddress.Loopback, 0);
        stopping.Start();
        using var client = Connect($"{stopping.LocalEndpoint}, {Server}");
        var greeted = client.ExecuteAsync("PING", []);
        using var socket = await stopping.AcceptSocketAsync();
        stopping.Stop();
        var input = new byte[1024];
        foreach (var _ in new[] { "CLIENT DEFER", "the greeting", "the ping" })
        {
            await socket.ReceiveAsync(input);
            await socket.SendAsync("+PONG\r\n"u8.ToArray());
        }
        await greeted;

        var key = Unique();
        var counts = Enumerable.Range(0, 3).Select(_ => client.ExecuteAsync("INCR", [key])).ToArray();
        await socket.ReceiveAsync(input);
        await socket.SendAsync("-UNAVAILABLE NOTRUN the node is stopping\r\n"u8.ToArray());
        Equal("1 2 3", string.Join(' ', (await Task.WhenAll(counts)).Select(count => count.AsInt64()).Order()));
    }

    public static async Task CancellationNeverMismatchesReplies()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        using var cancel = new CancellationTokenSource();
        await client.ExecuteAsync("PING", []);

        relay.HoldReplies();
        var calls = Enumerable.Range(0, 2000).Select(i => client.ExecuteAsync("ECHO", [i], i % 3 == 0 ? cancel.Token : default)).ToArray();
        await cancel.CancelAsync();
        relay.Restore();
        for (var i = 0; i < calls.Length; i++)
        {
            if (i % 3 == 0)
            {
                await Throws<OperationCanceledException>(() => calls[i]);
                continue;
            }
            Equal(i, (await calls[i]).AsInt64());
        }
        Equal(1, relay.Connections.Count);
    }

    public static async Task RawCommandsCarryAnyBytesAndKeepTheConnectionSafe()
    {
        using var client = Connect();
        var (key, value) = (Unique() + "\r\n é", new byte[3 << 20]);
        new Random(1).NextBytes(value);
        await client.ExecuteAsync("SET", [key, value, "PX", 600_000]);
        True((await client.ExecuteAsync("GET", [key])).AsBytes().SequenceEqual(value));

        await Fails(PenstockError.WrongType, () => client.ExecuteAsync("LPUSH", [key, "x"]));
        await Fails(PenstockError.Invalid, () => client.ExecuteAsync("NOSUCH", []));
        await Fails(PenstockError.Invalid, () => client.ExecuteAsync("SET", [key, new byte[(16 << 20) + 1]]));
        await Throws<ArgumentException>(() => client.ExecuteAsync("GET", ["\ud800"]));
        await Throws<ArgumentException>(() => client.ExecuteAsync("subscribe", ["news"]));
        await Throws<ArgumentException>(() => client.ExecuteAsync("BLPOP", [key, 0]));
        await Throws<ArgumentException>(() => client.ExecuteAsync("LEASE", [key, 1, "wait", 1]));
        await Throws<ArgumentException>(() => client.ExecuteAsync("JOB.FETCH", [key, "worker", "WAIT", 1]));
        await Throws<ArgumentException>(() => client.ExecuteAsync("WINDOW", [key, 1, "claim", 1, "WAIT", 1]));
        True((await client.ExecuteAsync("GET", [Unique()])).IsNull);
    }

    public static async Task AParkedWaitHoldsNothingUp()
    {
        using var client = Connect(configure: options => options.MaxParkedCalls = 2);
        var (list, key) = (Unique(), Unique());
        var popped = client.ExecuteBlockingAsync("BLPOP", [list, 20], Patience);
        var filler = await client.GetAsync(key);
        var waiters = Times(10, _ => client.GetAsync(key, new CacheLookup { Wait = Patience }));

        True(await client.FillAsync(key, filler.Token, new CacheItem("v"u8.ToArray(), Hour)));
        True((await waiters).All(entry => entry is { State: EntryState.Hit, Value: [(byte)'v'] }));
        await client.ExecuteAsync("RPUSH", [list, "job"]);
        Equal("job", (await popped)[1].AsString());
    }

    public static async Task ASilentServerTimesOutAndTheBreakerSparesLaterCalls()
    {
        var time = new ManualTime();
        using var relay = new Relay();
        using var client = Connect(relay.Address, time: time);
        await client.PingAsync();

        relay.HoldReplies();
        var unanswered = client.ExecuteAsync("PING", []);
        time.Advance(Patience);
        Contains("did not answer", (await Throws<PenstockException>(() => unanswered)).Message);

        relay.Cut();
        for (var i = 0; i < 10; i++)
        {
            await Fails(PenstockError.Unavailable, () => client.ExecuteAsync("PING", []));
        }
        Equal(1 + 2, relay.Connections.Count);

        relay.Restore();
        await Fails(PenstockError.Unavailable, () => client.PingAsync());
        time.Advance(TimeSpan.FromSeconds(1));
        await client.PingAsync();
    }

    public static async Task OnlyWhatIsSafeIsResent()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        var subject = new LimitSubject("resent", Unique()) { Limits = [Daily("day", 10)] };
        await client.PingAsync();

        relay.LoseReply();
        await Fails(PenstockError.Unavailable, () => client.CheckAsync(subject));
        Equal(9, (await client.GetUsageAsync(subject)).Limits[0].Remaining);

        relay.LoseReply();
        Equal(8, (await client.CheckAsync(subject, new Charge { Id = "once" })).Remaining);

        relay.LoseReply();
        var claim = await client.BeginAsync(Unique());
        Equal((ClaimState.Acquired, 1), (claim.State, claim.Attempt));
    }

    public static async Task WhatACancelledCallWinsIsGivenBack()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        using var other = Connect();
        using var cancel = new CancellationTokenSource();
        var (record, entry, lease) = (Unique(), Unique(), Unique());
        var subject = new LimitSubject("flight", Unique()) { Limits = [Limit.Concurrency("one", 1) with { Period = Hour }] };
        await client.PingAsync();

        relay.HoldReplies();
        var calls = Task.WhenAll(
            client.BeginAsync(record, new IdempotencyRequest { Lock = Hour }, cancel.Token),
            client.GetAsync(entry, new CacheLookup { Fill = Hour }, cancel.Token),
            client.AcquireLeaseAsync(lease, new LeaseRequest(Hour), cancel.Token),
            client.CheckAsync(subject, default, cancel.Token));
        await Eventually(async () => (await other.GetUsageAsync(subject)).Limits[0].Remaining == 0);
        await cancel.CancelAsync();
        await Throws<OperationCanceledException>(() => calls);
        relay.Restore();

        await Eventually(async () => (await other.BeginAsync(record)).State == ClaimState.Acquired);
        await Eventually(async () => (await other.GetAsync(entry)).State == EntryState.Fill);
        await Eventually(async () => await other.AcquireLeaseAsync(lease, new LeaseRequest(Hour)) is not null);
        await Eventually(async () => (await other.CheckAsync(subject)).IsAllowed);
    }

    public static async Task ACancelledWaiterDoesNotKeepTheLease()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        using var cancel = new CancellationTokenSource();
        var (key, lease) = (Unique(), new LeaseRequest(Hour));
        var holder = await client.AcquireLeaseAsync(key, lease);
        var waiter = client.AcquireLeaseAsync(key, lease with { Wait = Hour }, cancel.Token);
        await Eventually(() => Task.FromResult(relay.Connections.Count == 2));

        await cancel.CancelAsync();
        await Throws<OperationCanceledException>(() => waiter);
        await client.ReleaseLeaseAsync(key, holder!.Value);
        await Eventually(async () => await client.AcquireLeaseAsync(key, lease) is not null);
    }

    public static async Task ALeaseGrantedAsItsWaiterIsCancelledIsGivenBack()
    {
        using var relay = new Relay();
        using var client = Connect(relay.Address);
        using var other = Connect();
        using var cancel = new CancellationTokenSource();
        var (key, lease) = (Unique(), new LeaseRequest(Hour));
        var holder = await other.AcquireLeaseAsync(key, lease);
        var waiter = client.AcquireLeaseAsync(key, lease with { Wait = Hour }, cancel.Token);
        await Eventually(() => Task.FromResult(relay.Connections.Count == 2));

        relay.HoldReplies(largerThan: 12); // a token, but not the greeting
        await other.ReleaseLeaseAsync(key, holder!.Value);
        await relay.Holding.Task;
        await cancel.CancelAsync();
        await Throws<OperationCanceledException>(() => waiter);
        relay.Restore();
        await Eventually(async () => await other.AcquireLeaseAsync(key, lease) is not null);
    }

    public static async Task TlsAndAccessKeys()
    {
        using var authority = X509Certificate2.CreateFromPem(await File.ReadAllTextAsync(Setting("CA")));
        PenstockClient Secure(string? key) => Connect(Setting("SECURE_SERVER"), options => (options.AccessKey, options.ConfigureTls) = (key, tls =>
            tls.CertificateChainPolicy = new X509ChainPolicy
            {
                TrustMode = X509ChainTrustMode.CustomRootTrust,
                RevocationMode = X509RevocationMode.NoCheck,
                CustomTrustStore = { authority },
            }));

        using var right = Secure(Setting("KEY"));
        True(await right.OnceAsync(Unique(), Hour));
        True((await right.ExecuteBlockingAsync("BLPOP", [Unique(), 0.01], Patience)).IsNull);
        foreach (var key in new[] { null, "wrong" })
        {
            // However often it is tried, a rejected key never passes for an outage.
            using var wrong = Secure(key);
            for (var i = 0; i < 4; i++)
            {
                await Fails(PenstockError.Denied, () => wrong.PingAsync());
            }
        }
        using var distrustful = Connect(Setting("SECURE_SERVER"), options => options.UseTls = true);
        var distrust = await Throws<PenstockException>(() => distrustful.PingAsync());
        Contains("certificate", distrust.Message);
        Equal(PenstockError.Denied, distrust.Error);
    }

    public static async Task KeyedClientsHaveTheirOwnHealthChecks()
    {
        using var relay = new Relay();
        relay.Cut();
        await using var site = await Site.StartAsync(_ => { }, penstock => penstock.Services
            .AddKeyedPenstockClient("other", options => Patient(options, relay.Address))
            .AddHealthChecks().AddPenstock().AddPenstock("other", HealthStatus.Degraded));

        var report = await site.Services.GetRequiredService<HealthCheckService>().CheckHealthAsync();
        var (own, other) = (report.Entries["penstock"], report.Entries["penstock:other"]);
        True(own is { Exception: null, Status: not HealthStatus.Unhealthy }); // other tests may have filled a pool of this process
        True(other is { Exception: PenstockException, Status: HealthStatus.Degraded });
    }

    public static async Task AddressesAreChecked()
    {
        foreach (var address in new[] { "", "localhost", ":1", "localhost:0", "localhost:65536", "redis://localhost:1", "::1:6379", "a b:1", "localhost:1," })
        {
            Contains("host:port", (await Throws<ArgumentException>(() => Task.FromResult(new PenstockClient(address)))).Message);
        }
        Equal("::1", new PenstockClientOptions { Address = "[::1]:6379" }.ParseAddresses()?[0].Host);
    }

    public static async Task MetricsAndTracesTellWhatHappened()
    {
        await using var site = await Site.StartAsync(app => app.MapGet("/", () => "ok").RequireLimit("api"));
        var (seen, factory) = (new System.Collections.Concurrent.ConcurrentBag<string>(), site.Services.GetRequiredService<IMeterFactory>());
        using var meters = new MeterListener();
        meters.InstrumentPublished = (instrument, listener) =>
        {
            if (instrument.Meter.Scope == factory && instrument.Meter.Name == PenstockTelemetry.Name)
            {
                listener.EnableMeasurementEvents(instrument);
            }
        };
        meters.SetMeasurementEventCallback<long>((instrument, _, tags, _) =>
            seen.Add($"{instrument.Name} {string.Join(' ', tags.ToArray().Select(tag => tag.Value))}"));
        meters.SetMeasurementEventCallback<double>((instrument, _, tags, _) => seen.Add($"{instrument.Name} {tags[0].Value}"));
        meters.Start();
        using var traces = new ActivityListener
        {
            ShouldListenTo = source => source.Name == PenstockTelemetry.Name,
            Sample = (ref _) => ActivitySamplingResult.AllData,
            ActivityStopped = activity => seen.Add("span " + activity.DisplayName),
        };
        ActivitySource.AddActivityListener(traces);

        await Times(4, _ => site.GetAsync("/"));
        Equal(3, seen.Count(line => line == "penstock.outcomes limit allowed api"));
        Equal(1, seen.Count(line => line == "penstock.outcomes limit refused api hourly"));
        Equal(4, seen.Count(line => line == "penstock.client.command.duration POLICY.CHECK"));
        True(seen.Contains("span POLICY.CHECK"));
    }
}
