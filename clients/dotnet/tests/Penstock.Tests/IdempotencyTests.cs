using System.IO.Compression;
using System.Text;

namespace Penstock.Tests;

/// <summary>What is particular to ASP.NET Core. The Go scenario suite covers the behaviour that every implementation shares.</summary>
internal static class IdempotencyTests
{
    public static async Task EveryWayToWriteIsReplayed()
    {
        var (runs, file) = (new Runs(), typeof(Runs).Assembly.Location);
        var ways = new Dictionary<string, Func<HttpContext, Task>>
        {
            ["json"] = context => context.Response.WriteAsJsonAsync(new { text = new string('j', 100_000) }),
            ["text"] = context => context.Response.WriteAsync("text"),
            ["stream"] = context => context.Response.Body.WriteAsync("stream"u8.ToArray()).AsTask(),
            ["unflushed"] = context => Task.FromResult(Encoding.UTF8.GetBytes("unflushed", context.Response.BodyWriter)),
            ["file"] = context => context.Response.SendFileAsync(file, 0, 2),
            ["nothing"] = context => Task.FromResult(context.Response.StatusCode = 204),
            ["completed"] = async context =>
            {
                await context.Response.WriteAsync("early");
                await context.Response.CompleteAsync();
            },
        };
        await using var site = await Site.StartAsync(app => app.MapPost("/{way}", (string way, HttpContext context) =>
        {
            context.Response.OnStarting(() => Task.FromResult(context.Response.Headers["X-Late"] = $"{runs.Next()}"));
            context.Response.Cookies.Append("session", "secret");
            return ways[way](context);
        }).RequireIdempotency());

        foreach (var way in ways.Keys)
        {
            var first = (await site.PostAsync("/" + way, way)).Has("X-Late", $"{runs.Count}").Has("Set-Cookie", "session=secret; path=/");
            True(!first.IsReplay && first.Body.Length > 0 == (way != "nothing"), way);
            (await site.PostAsync("/" + way, way)).Is(first.Status, first.Body)
                .Has("X-Late", first["X-Late"]).Has("Content-Type", first["Content-Type"]).Has("Set-Cookie", null).Has("Idempotent-Replayed", "true");
        }
        Equal(ways.Count, runs.Count);
    }

    public static async Task AStreamFlowsButEndsOnlyOnceItIsSaved()
    {
        using var relay = new Relay();
        var finish = Signal();
        await using var site = await Site.StartAsync(server: relay.Address, map: app => app.MapPost("/", async (HttpResponse response) =>
        {
            response.ContentLength = 4;
            await response.WriteAsync("ab");
            await response.Body.FlushAsync();
            await finish.Task;
            await response.WriteAsync("cd");
        }).RequireIdempotency());

        using var response = await site.OpenAsync("POST", "/", "{}", ["Idempotency-Key: 1"]);
        var (body, received) = (await response.Content.ReadAsStreamAsync(), new byte[4]);
        await body.ReadExactlyAsync(received.AsMemory(0, 2));
        relay.HoldReplies();
        finish.SetResult();
        await relay.Holding.Task;
        Equal(1, await body.ReadAsync(received.AsMemory(2)));

        relay.Restore();
        await body.ReadExactlyAsync(received.AsMemory(3));
        (await site.PostAsync("/", "1")).Is(200, Encoding.UTF8.GetString(received)).Is(200, "abcd");
    }

    public static async Task AnUnsavedAnswerIsWithheldAndSavedLater()
    {
        using var relay = new Relay();
        var runs = new Runs();
        await using var site = await Site.StartAsync(server: relay.Address, map: app => app.MapPost("/", () =>
        {
            relay.Cut();
            return Results.Created("/orders/1", runs.Next());
        }).RequireIdempotency(options => options.SaveWait = TimeSpan.FromMilliseconds(1)));

        (await site.PostAsync("/", "1")).IsProblem(Problem.NotSaved).Has("Location", null).Has("Retry-After", "1");
        relay.Restore();
        await Eventually(async () => await site.PostAsync("/", "1") is { Status: 201, Body: "1", IsReplay: true });
    }

    public static async Task AnExceptionReachesTheErrorPageAndLeavesTheOutcomeUnknown()
    {
        await using var site = await Site.StartAsync(
            pipeline: app => app.UseExceptionHandler("/error").UsePenstock(),
            map: app =>
            {
                var all = app.MapGroup("").RequireIdempotency().RequireLimit("api");
                all.Map("/error", () => "sorry");
                all.MapPost("/", async (HttpResponse response) =>
                {
                    await response.WriteAsync("half");
                    throw new IOException("boom");
                });
            });

        Contains("r=2", (await site.PostAsync("/", "1")).Is(500, "sorry")["RateLimit"]);
        Contains("r=1", (await site.PostAsync("/", "1")).IsProblem(Problem.OutcomeUnknown)["RateLimit"]);
    }

    public static async Task TheHandlerCanSayWhatBecameOfItsRun()
    {
        await using var site = await Site.StartAsync(app => app.MapPost("/", (HttpContext context, string? how) =>
        {
            var claim = context.GetIdempotency()!;
            Action? say = how switch { "not-run" => claim.MarkNotRun, "unknown" => claim.MarkOutcomeUnknown, _ => null };
            say?.Invoke();
            context.Response.ContentLength = how == "short" ? 100 : null;
            return $"{claim.Key} {claim.Attempt}";
        }).RequireIdempotency(options => options.NoFingerprint = true));

        (await site.PostAsync("/?how=not-run", "a")).Is(200, "a 1");
        (await site.PostAsync("/", "\"a\"")).Is(200, "a 1").Has("Idempotent-Replayed", null);
        (await site.PostAsync("/?how=unknown", "b")).Is(200, "b 1");
        (await site.PostAsync("/", "b")).IsProblem(Problem.OutcomeUnknown);
        await Throws<HttpRequestException>(() => site.PostAsync("/?how=short", "c"));
        (await site.PostAsync("/", "c")).IsProblem(Problem.OutcomeUnknown);
    }

    public static async Task AHandlerWhoseKeyIsTakenAwayIsCancelled()
    {
        var running = Signal();
        await using var site = await Site.StartAsync(app => app.MapPost("/", (CancellationToken aborted) =>
        {
            running.SetResult();
            return Task.Delay(Patience, aborted);
        }).RequireIdempotency(options => options.Lock = TimeSpan.FromMilliseconds(150)));
        using var client = Connect();

        var answer = site.PostAsync("/", "1");
        await running.Task;
        var key = $"penstock:idem:{site.Tenant}::1";
        True(await client.AbortAsync(key, (await client.InspectAsync(key)).AttemptId));
        (await answer).IsProblem(Problem.OutcomeUnknown);
    }

    public static async Task ARequestTimeoutStillCancelsTheHandler()
    {
        await using var site = await Site.StartAsync(
            app => app.MapPost("/", (CancellationToken aborted) => Task.Delay(Patience, aborted))
                .RequireIdempotency().WithRequestTimeout(TimeSpan.FromSeconds(1)),
            penstock => penstock.Services.AddRequestTimeouts(),
            pipeline: app => app.UseRequestTimeouts().UsePenstock());

        (await site.SendAsync("POST", "/", null, "Idempotency-Key: 1")).Is(504);
        (await site.SendAsync("POST", "/", null, "Idempotency-Key: 1")).IsProblem(Problem.OutcomeUnknown);
    }

    public static async Task AnAnswerThatATimeoutCutShortIsNotStored()
    {
        static async Task<IResult> Late(CancellationToken aborted)
        {
            await Task.Delay(Patience, aborted).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            return Results.Created("/1", new int[100_000]);
        }
        await using var site = await Site.StartAsync(
            app => app.MapPost("/", Late).RequireIdempotency().WithRequestTimeout(TimeSpan.FromSeconds(1)),
            penstock => penstock.Services.AddRequestTimeouts(),
            pipeline: app => app.UseRequestTimeouts().UsePenstock());

        True((await site.SendAsync("POST", "/", null, "Idempotency-Key: 1")).Status is 409 or 504);
        (await site.SendAsync("POST", "/", null, "Idempotency-Key: 1")).IsProblem(Problem.OutcomeUnknown);
    }

    public static async Task SizesAreBounded()
    {
        var runs = new Runs();
        await using var site = await Site.StartAsync(app => app.MapPost("/", (int size) => new string((char)('a' + runs.Next()), size))
            .RequireIdempotency(options => (options.MaxRequestSize, options.MaxResponseSize) = (10, 1000)));

        (await site.PostAsync("/?size=1", "declared", "\"123456789\"")).IsProblem(Problem.TooLarge);
        (await site.PostAsync("/?size=1", "chunked", "\"123456789\"", "Transfer-Encoding: chunked")).IsProblem(Problem.TooLarge);
        foreach (var size in new[] { 999, 300_000 })
        {
            Equal(size, (await site.PostAsync($"/?size={size}", $"{size}")).Is(200).Body.Length);
            Contains("\"original_status\":200", (await site.PostAsync($"/?size={size}", $"{size}")).IsProblem(Problem.ResponseTooLarge).Body);
        }
        Equal(2, runs.Count);
    }

    public static async Task TheBodyIsFingerprintedWhoeverReadsIt()
    {
        await using var site = await Site.StartAsync(
            app => app.MapPost("/{how}", (Dictionary<string, int> body) => body["id"]).RequireIdempotency(),
            pipeline: app => app.Use(async (context, next) =>
            {
                if (context.Request.Path == "/buffered")
                {
                    context.Request.EnableBuffering();
                }
                await context.Request.Body.CopyToAsync(Stream.Null);
                await next(context);
            }).UsePenstock());

        (await site.PostAsync("/buffered", "1", """{"id":1}""")).Is(200, "1");
        (await site.PostAsync("/buffered", "1", """{"id":2}""")).IsProblem(Problem.KeyReused);
        (await site.PostAsync("/consumed", "2", """{"id":1}""")).IsProblem(Problem.Misconfigured);
        (await site.PostAsync("/consumed", "3", """{"id":1}""", "Transfer-Encoding: chunked")).IsProblem(Problem.Misconfigured);
    }

    public static async Task AnEmptyChunkedBodyIsNotTakenForAConsumedOne()
    {
        await using var site = await Site.StartAsync(app => app.MapPost("/", () => "ran").RequireIdempotency());

        (await site.PostAsync("/", "1", "", "Transfer-Encoding: chunked")).Is(200, "ran");
    }

    public static async Task AWebhookTakesItsKeyFromTheBody()
    {
        var runs = new Runs();
        IResult FailOnce() => Results.StatusCode(runs.Next() == 1 ? 500 : 200);
        await using var site = await Site.StartAsync(app => app.MapPost("/", FailOnce).RequireIdempotency(options =>
        {
            (options.Required, options.NoFingerprint) = (true, true);
            options.KeySelector = (_, body) => (string?)System.Text.Json.Nodes.JsonNode.Parse(body.Span)?["event"];
            options.ShouldStore = response => response.StatusCode < 300;
        }));

        (await site.SendAsync("POST", "/", "{}")).IsProblem(Problem.KeyMissing);
        (await site.SendAsync("POST", "/", """{"event":"e","try":1}""")).Is(500);
        (await site.SendAsync("POST", "/", """{"event":"e","try":2}""")).Is(200).Has("Idempotent-Replayed", null);
        (await site.SendAsync("POST", "/", """{"event":"e","try":3}""")).Is(200).Has("Idempotent-Replayed", "true");
    }

    public static async Task CompressionWorksOnEitherSide()
    {
        foreach (var outside in new[] { true, false })
        {
            await using var site = await Site.StartAsync(
                app => app.MapPost("/", () => "hello").RequireIdempotency(),
                penstock => penstock.Services.AddResponseCompression(),
                pipeline: app => _ = outside ? app.UseResponseCompression().UsePenstock() : app.UsePenstock().UseResponseCompression());

            for (var i = 0; i < 2; i++)
            {
                using var response = await site.OpenAsync("POST", "/", "{}", ["Idempotency-Key: 1", "Accept-Encoding: gzip"]);
                using var plain = new StreamReader(new GZipStream(await response.Content.ReadAsStreamAsync(), CompressionMode.Decompress));
                Equal("hello", await plain.ReadToEndAsync());
            }
            (await site.PostAsync("/", "1")).Is(200, "hello").Has("Content-Encoding", null).Has("Idempotent-Replayed", "true");
        }
    }

    public static async Task WhatOthersStoredIsReplayedOrExplained()
    {
        await using var site = await Site.StartAsync(app => app.MapPost("/", () => "ran").RequireIdempotency(options => options.NoFingerprint = true));
        using var client = Connect();
        async Task<Answer> ReplayOf(ReadOnlyMemory<byte> result)
        {
            var key = Unique();
            var stored = $"penstock:idem:{site.Tenant}::{key}";
            await client.CompleteAsync(stored, (await client.BeginAsync(stored)).Token, result);
            return await site.PostAsync("/", key);
        }

        var headers = new HeaderDictionary { ["X-Name"] = "café", ["Set-Cookie"] = "a=b", ["Content-Length"] = "99" };
        (await ReplayOf(new StoredResponse(202, headers, "go"u8.ToArray()).Encode())).Is(202, "go").Has("X-Name", "caf%C3%A9").Has("Set-Cookie", null);
        (await ReplayOf("plain text"u8.ToArray())).IsProblem(Problem.ResponseUnreadable);
    }
}
