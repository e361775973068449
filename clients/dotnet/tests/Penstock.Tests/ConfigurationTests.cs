using Microsoft.Extensions.Options;

namespace Penstock.Tests;

/// <summary>Connection strings, policies in configuration, and the server for an application's tests.</summary>
internal static class ConfigurationTests
{
    public static async Task ConnectionStrings()
    {
        var options = PenstockClientOptions.Parse("address=a:1,[::1]:2; AccessKey='x;y=='; UseTls=true; CommandTimeout=00:00:09; MaxParkedCalls=7");
        Equal(("a:1,[::1]:2", "x;y==", true, 9.0, 7), (options.Address, options.AccessKey, options.UseTls, options.CommandTimeout.TotalSeconds, options.MaxParkedCalls));
        foreach (var (text, cause) in new[]
        {
            ("Address=a:1;AcessKey=hush", "acesskey"), ("a:1,password=hush", "Address=host"), ("redis://:hush@a:1", "cannot be read"),
            ("redis://:hush@a:1?db=0", "Address=host"), ("AccessKey=hush", "no Address"), ("Address=a:1;CommandTimeout=5", "00:00:30"),
            ("Address=a:1;CommandTimeout=00:30", "00:00:30"),
            ("Address=a:1;UseTls=hush", "true or false"), ("Address=a", "host:port"), ("Address=a:1;Log=hush", "in code"), (null!, "host:port"),
        })
        {
            using var services = new ServiceCollection().AddPenstockClient(text).BuildServiceProvider();
            var message = (await Throws<OptionsValidationException>(() => Task.FromResult(services.GetRequiredService<PenstockClient>()))).Message;
            Contains(cause, message);
            True(!message.Contains("hush", StringComparison.Ordinal), message);
        }

        using var configured = new ServiceCollection().AddSingleton(Settings("ConnectionStrings:Penstock=Address=a:1 ConnectionStrings:b=b:2 ConnectionStrings:c=Address=c:3;AccessKey=c"))
            .AddPenstockClient().AddKeyedPenstockClient("b", own => own.MaxParkedCalls = 7).AddKeyedPenstockClient("c", own => own.Address = "own:4").BuildServiceProvider();
        var named = configured.GetRequiredService<IOptionsMonitor<PenstockClientOptions>>();
        Equal(("a:1", "b:2", "own:4"), (named.CurrentValue.Address, named.Get("b").Address, named.Get("c").Address));
        Equal((7, null), (named.Get("b").MaxParkedCalls, named.Get("c").AccessKey));
    }

    public static async Task PoliciesComeFromConfigurationOrStopTheStart()
    {
        const string Policy = "Penstock:Policies:SEARCH", First = Policy + ":Limits:0";
        static Task<Site> Start(string more) => Site.StartAsync(
            app => app.MapGet("/", () => ""),
            penstock => penstock.AddLimits(limits => limits.Defaults.Limits = [Daily("replaced", 1)]).Services.AddSingleton(Settings(
                $"Penstock:DefaultPolicy=search {First}:Name=m {First}:Algorithm=FixedWindow {First}:Allowance=5 {First}:Period=00:01:00 {more}")));

        await using var site = await Start($"{Policy}:LegacyHeaders=true {Policy}:UsageHeaders:tokens=X-Tokens {Policy}:CountStatuses:0=200 {First}:Penalty=1.00:00:00.5");
        (await site.GetAsync("/")).Is(200).Has("RateLimit-Policy", "\"m\";q=5;w=60").Has("X-RateLimit-Limit", "5");
        foreach (var (wrong, cause) in new[]
        {
            ($"{First}:Period=60", $"{First}:Period must be a time span"), ($"{First}:Period=1m", "not \"1m\""), ($"{First}:Brust=9", "Brust is not a setting"),
            ($"{First}:Per=user", "one of Tenant, Caller"), ($"{First}:Allowance=0", "Policy SEARCH: The limit \"m\""), ($"{First}:Allowance=1.5", "whole number"),
            ($"{First}:Period=24:00:00", "1.00:00:00 for a day"), ($"{First}:Penalty=48:00:00", "not \"48:00:00\""),
            ($"{Policy}:Limits:1:Name=n", "Limits:1 needs Algorithm"), ($"{Policy}:Cost=5", "only code"), ("Penstock:Policies:other=5", "an object or a list"),
        })
        {
            Contains(cause, (await Throws<OptionsValidationException>(() => Start(wrong))).Message);
        }
    }

    public static void TheGuidesSettingsAreRead()
    {
        using var file = new MemoryStream("""
            {
              "ConnectionStrings": { "Penstock": "Address=localhost:6379;CommandTimeout=00:00:02" },
              "Penstock": {
                "Policies": {
                  "search": { "Limits": [{ "Name": "rate", "Algorithm": "TokenBucket", "Allowance": 20, "Period": "00:00:01" }] }
                }
              }
            }
            """u8.ToArray());
        using var services = new ServiceCollection().AddSingleton<IConfiguration>(new ConfigurationBuilder().AddJsonStream(file).Build())
            .AddPenstock().Services.BuildServiceProvider();
        Equal(2, services.GetRequiredService<IOptions<PenstockClientOptions>>().Value.CommandTimeout.TotalSeconds);
        Equal(Limit.TokenBucket("rate", 20, TimeSpan.FromSeconds(1)), services.GetRequiredService<IOptions<PenstockLimitsOptions>>().Value.For("search").Limits.Single());
    }

    // WebApplicationFactory needs a NuGet feed, so this makes the call on the application's own builder.
    public static async Task ATestHasAServerOfItsOwn()
    {
        var (builder, config) = (Site.NewBuilder(), Setting("CONFIG"));
        builder.Services.AddPenstock("Address=127.0.0.1:1;AccessKey=real;UseTls=true").AddLimits(limits => limits.Defaults.Timeout = Patience)
            .Services.Configure<PenstockClientOptions>(options => (options.ConnectTimeout, options.CommandTimeout) = (Patience, Patience));
        builder.WebHost.UsePenstockTestServer(config);
        var app = builder.Build();
        app.UsePenstock();
        app.MapGet("/", () => "").RequireLimit("api");
        string address;
        await using (var site = new Site(app, ""))
        {
            await app.StartAsync();
            address = site.Services.GetRequiredService<PenstockTestServer>().Address;
            Contains("r=2", (await site.GetAsync("/")).Is(200)["RateLimit"]);
        }
        using var late = Connect(address);
        await Fails(PenstockError.Unavailable, () => late.PingAsync());
        Contains("absent.yaml", (await Throws<InvalidOperationException>(() => Task.FromResult(PenstockTestServer.Start("absent.yaml")))).Message);
    }

    private static IConfiguration Settings(string words) => new ConfigurationBuilder().AddCommandLine(words.Split(' ', StringSplitOptions.RemoveEmptyEntries)).Build();
}
