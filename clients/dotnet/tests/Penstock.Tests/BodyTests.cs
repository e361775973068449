using System.IO.Compression;
using System.Text;
using Microsoft.AspNetCore.Mvc;

namespace Penstock.Tests;

/// <summary>With a key, bodies flow as they do without one.</summary>
internal static class BodyTests
{
    public static async Task WhatIsFlushedArrivesWhileTheHandlerRuns()
    {
        foreach (var (path, coding) in new[] { ("/items", "identity"), ("/pipe", "identity"), ("/text", "gzip") })
        {
            var finish = Signal();
            async IAsyncEnumerable<int> Items()
            {
                yield return 1;
                await finish.Task;
                yield return 2;
            }
            async Task Write(HttpResponse response)
            {
                response.ContentType = "text/plain";
                Encoding.UTF8.GetBytes("[1", response.BodyWriter);
                await response.BodyWriter.FlushAsync();
                await finish.Task;
                await response.WriteAsync(",2]");
            }
            await using var site = await Site.StartAsync(
                app =>
                {
                    app.MapPost("/items", Items).RequireIdempotency();
                    app.MapPost("/{other}", Write).RequireIdempotency();
                },
                penstock => penstock.AddIdempotency(options => options.FlushGrace = new IdempotencyOptions().FlushGrace).Services.AddResponseCompression(),
                pipeline: app => app.UseResponseCompression().UsePenstock());

            using var response = await site.OpenAsync("POST", path, "{}", ["Idempotency-Key: 1", "Accept-Encoding: " + coding]);
            var body = await response.Content.ReadAsStreamAsync();
            body = coding == "gzip" ? new GZipStream(body, CompressionMode.Decompress) : body;
            var start = new byte[2];
            await body.ReadExactlyAsync(start);
            finish.SetResult();
            Equal("[1,2]", Encoding.UTF8.GetString(start) + await new StreamReader(body).ReadToEndAsync());
            (await site.PostAsync(path, "1")).Is(200, "[1,2]").Has("Idempotent-Replayed", "true");
        }
    }

    public static async Task AFormThatOuterMiddlewareReadsIsStillCompared()
    {
        await using var site = await Site.StartAsync(
            app => app.MapPost("/", (HttpRequest request) => request.Form["amount"].ToString()).RequireIdempotency(),
            pipeline: app => app.UseHttpMethodOverride(new HttpMethodOverrideOptions { FormFieldName = "_method" }).UsePenstock());
        using var http = new HttpClient { DefaultRequestHeaders = { { "Idempotency-Key", "1" } } };
        async Task<Answer> Post(string amount)
        {
            using var form = new MultipartFormDataContent { { new StringContent(amount), "amount" } };
            using var response = await http.PostAsync(site.Url, form);
            return new Answer(response, await response.Content.ReadAsStringAsync());
        }

        (await Post("5")).Is(200, "5");
        (await Post("5")).Is(200, "5").Has("Idempotent-Replayed", "true");
        (await Post("6")).IsProblem(Problem.KeyReused);
    }

    public static async Task AFormThatOuterMiddlewareDecompressesAndReadsIsStillCompared()
    {
        await using var site = await Site.StartAsync(
            app => app.MapPost("/", (HttpRequest request) => request.Form["amount"].ToString()).RequireIdempotency(),
            penstock => penstock.Services.AddRequestDecompression(),
            pipeline: app => app.UseRequestDecompression().UseHttpMethodOverride(new HttpMethodOverrideOptions { FormFieldName = "_method" }).UsePenstock());
        using var http = new HttpClient { DefaultRequestHeaders = { { "Idempotency-Key", "1" } } };
        async Task<Answer> Post(string amount)
        {
            using var zipped = new MemoryStream();
            using (var gzip = new GZipStream(zipped, CompressionMode.Compress))
            {
                gzip.Write(Encoding.UTF8.GetBytes("amount=" + amount));
            }
            using var form = new ByteArrayContent(zipped.ToArray())
            {
                Headers = { { "Content-Type", "application/x-www-form-urlencoded" }, { "Content-Encoding", "gzip" } },
            };
            using var response = await http.PostAsync(site.Url, form);
            return new Answer(response, await response.Content.ReadAsStringAsync());
        }

        (await Post("5")).Is(200, "5");
        (await Post("5")).Is(200, "5").Has("Idempotent-Replayed", "true");
        (await Post("6")).IsProblem(Problem.KeyReused);
    }

    public static async Task AnUploadMayBeAsLargeAsItsEndpointAllows()
    {
        await using var site = await Site.StartAsync(app =>
        {
            app.MapPost("/large", [RequestSizeLimit(100 << 20)] (IFormFile file) => file.Length).DisableAntiforgery().RequireIdempotency();
            app.MapPost("/small", [RequestSizeLimit(10)] () => "ran").RequireIdempotency();
        });
        using var http = new HttpClient { DefaultRequestHeaders = { { "Idempotency-Key", "1" } } };
        var bytes = new byte[32 << 20];
        async Task<Answer> Upload()
        {
            using var form = new MultipartFormDataContent { { new ByteArrayContent(bytes), "file", "file.bin" } };
            using var response = await http.PostAsync(site.Url + "/large", form);
            return new Answer(response, await response.Content.ReadAsStringAsync());
        }

        (await Upload()).Is(200, $"{bytes.Length}");
        (await Upload()).Is(200, $"{bytes.Length}").Has("Idempotent-Replayed", "true");
        bytes[^1] = 1;
        (await Upload()).IsProblem(Problem.KeyReused);
        (await site.PostAsync("/small", "2", "\"123456789\"")).IsProblem(Problem.TooLarge);
    }
}
