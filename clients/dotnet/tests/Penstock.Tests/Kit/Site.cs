using System.Net;
using System.Text;
using System.Text.Json;

namespace Penstock.Tests;

/// <summary>An application on Kestrel, with a tenant of its own, and a client for it.</summary>
internal sealed class Site(WebApplication app, string tenant) : IAsyncDisposable
{
    private readonly HttpClient _http = new(new SocketsHttpHandler { UseCookies = false, UseProxy = false, AllowAutoRedirect = false });

    public string Url => app.Urls.Single();

    public string Tenant => tenant;

    public IServiceProvider Services => app.Services;

    public static WebApplicationBuilder NewBuilder()
    {
        var builder = WebApplication.CreateEmptyBuilder(new WebApplicationOptions());
        builder.WebHost.UseKestrelCore().ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
        builder.Host.UseDefaultServiceProvider(provider => provider.ValidateScopes = true);
        builder.Services.AddRouting();
        if (TestLog.Current.Value is { } log)
        {
            builder.Logging.AddProvider(log);
        }
        return builder;
    }

    /// <summary>Serves until the process is told to stop, and tells the Go test where.</summary>
    public static async Task<int> ServeAsync(WebApplication app)
    {
        await app.StartAsync();
        Console.WriteLine(JsonSerializer.Serialize(new { msg = "ready", listen = new Uri(app.Urls.Single()).Authority }));
        await app.WaitForShutdownAsync();
        return 0;
    }

    /// <param name="map">Adds endpoints.</param>
    /// <param name="configure">Adds services.</param>
    /// <param name="server">In place of the test's server.</param>
    /// <param name="pipeline">In place of UsePenstock.</param>
    public static async Task<Site> StartAsync(
        Action<WebApplication> map, Action<PenstockBuilder>? configure = null, string? server = null, Action<WebApplication>? pipeline = null)
    {
        var (builder, tenant) = (NewBuilder(), Unique());
        var penstock = builder.Services.AddPenstock(options => Patient(options, server))
            .Identify(context => (context.Request.Headers["X-Tenant"].FirstOrDefault(tenant), context.Request.Headers["X-Caller"]))
            .AddLimits(limits => limits.Defaults.Timeout = Patience)
            .AddIdempotency(options => (options.Timeout, options.FlushGrace) = (Patience, Patience))
            .AddResponseCache(options => (options.Timeout, options.Wait, options.Lock) = (Patience, Patience, Patience))
            .AddHybridCache(options => (options.Timeout, options.Lock) = (Patience, Patience));
        configure?.Invoke(penstock);

        var site = builder.Build();
        try
        {
            (pipeline ?? (plain => plain.UsePenstock()))(site);
            map(site);
            await site.StartAsync();
            return new Site(site, tenant);
        }
        catch
        {
            await site.DisposeAsync();
            throw;
        }
    }

    public Task<Answer> GetAsync(string path, params string[] headers) => SendAsync("GET", path, null, headers);

    public Task<Answer> PostAsync(string path, string key, string body = "{}", params string[] headers) =>
        SendAsync("POST", path, body, ["Idempotency-Key: " + key, .. headers]);

    public async Task<Answer> SendAsync(string method, string path, string? body, params string[] headers)
    {
        using var response = await OpenAsync(method, path, body, headers);
        return new Answer(response, await response.Content.ReadAsStringAsync());
    }

    /// <summary>Returns as soon as the headers have come.</summary>
    public async Task<HttpResponseMessage> OpenAsync(string method, string path, string? body, string[] headers, CancellationToken hangUp = default)
    {
        using var request = new HttpRequestMessage(new HttpMethod(method), Url + path);
        request.Content = body is null ? null : new StringContent(body, Encoding.UTF8, "application/json");
        foreach (var header in headers.Select(line => line.Split(": ", 2)))
        {
            request.Headers.TryAddWithoutValidation(header[0], header[1]);
        }
        return await _http.SendAsync(request, HttpCompletionOption.ResponseHeadersRead, hangUp);
    }

    public async ValueTask DisposeAsync()
    {
        _http.Dispose();
        await app.StopAsync(new CancellationToken(canceled: true));
        await app.DisposeAsync();
    }
}

internal sealed class Answer(HttpResponseMessage response, string body)
{
    public int Status => (int)response.StatusCode;

    public string Body => body;

    public bool IsReplay => this["Idempotent-Replayed"] == "true";

    public string? this[string header] =>
        response.Headers.NonValidated.TryGetValues(header, out var values) || response.Content.Headers.NonValidated.TryGetValues(header, out values)
            ? values.ToString()
            : null;

    public Answer Is(int status, string? text = null)
    {
        Equal(status, Status, $"the status of <{body[..Math.Min(body.Length, 300)]}>");
        Equal(text ?? body, body);
        return this;
    }

    public Answer IsProblem(Problem problem)
    {
        Contains($"\"urn:penstock:problem:{problem.Name}\"", Is(problem.Status).Body);
        return Has("Content-Type", "application/problem+json");
    }

    public Answer Has(string header, string? value)
    {
        Equal(value, this[header], header);
        return this;
    }
}
