// A small API that uses all three of Penstock's jobs: orders are placed once, quotes are rationed, and the catalog is built
// once. It has the routes of the Go shop, and instances of both can stand behind one load balancer.

using System.Security.Claims;
using Microsoft.AspNetCore.Authentication;
using Penstock;
using Shop;

var builder = WebApplication.CreateBuilder(args);
builder.Logging.AddFilter("Microsoft.AspNetCore", LogLevel.Warning).AddFilter("Shop.ToyAuthentication", LogLevel.Warning);
builder.Services.AddAuthentication().AddScheme<AuthenticationSchemeOptions, ToyAuthentication>("Toy", null);
builder.Services.AddAuthorization();
builder.Services.AddSingleton<Warehouse>();

builder.Services
    .AddPenstock(options =>
    {
        options.Address = builder.Configuration["server"] ?? "localhost:6379";
        options.AccessKey = builder.Configuration["PENSTOCK_KEY"];
    })
    .Identify(context => (context.User.Tenant(), context.User.FindFirstValue(ClaimTypes.NameIdentifier)))
    .AddLimits(limits => limits.Defaults.Timeout = TimeSpan.FromSeconds(2));

var app = builder.Build();
app.UsePenstock();

app.MapGet("/catalog", Handlers.ListCatalog).CacheResponse(TimeSpan.FromSeconds(30), cache =>
{
    cache.StaleWhileRevalidate = TimeSpan.FromMinutes(5);
    cache.Timeout = TimeSpan.FromSeconds(5);
    cache.Tags = [Handlers.CatalogTag];
});

// These limits are inline so that the shop runs against any server. With policies in the server's config,
// RequireLimit("shop") is enough.
var customers = app.MapGroup("")
    .RequireAuthorization()
    .RequireLimit("shop", Limit.TokenBucket("rate", 1000, TimeSpan.FromSeconds(1), burst: 2000));

customers.MapPut("/catalog/{sku}", Handlers.SetPrice);
customers.MapPost("/orders", Handlers.CreateOrder).RequireIdempotency(once =>
{
    once.Required = true;
    once.Wait = TimeSpan.FromSeconds(5);
});
customers.MapGet("/orders", Handlers.ListOrders);
customers.MapGet("/orders/{id}", Handlers.GetOrder);
customers.MapGet("/quote", () => new { shipping_cents = 750 })
    .RequireLimit("quotes", Limit.TokenBucket("daily", 100, TimeSpan.FromHours(24)));

app.Run();
