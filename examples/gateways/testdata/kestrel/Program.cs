// Names the handler that ASP.NET Core chooses for a request, in the header Served-By.
var builder = WebApplication.CreateBuilder(args);
builder.Logging.AddFilter("Microsoft.AspNetCore", LogLevel.Warning);
var app = builder.Build();

app.Map("/health", (HttpResponse response) => Serve(response, "health"));
app.Map("/login", (HttpResponse response) => Serve(response, "login"));
app.Map("/orders/{**rest}", (HttpResponse response) => Serve(response, "orders"));
app.Map("/t/{org}/items", (HttpResponse response, string org) => Serve(response, org == "acme" ? "acme" : "tenant"));
app.MapFallback("/{**rest}", (HttpResponse response) => Serve(response, "fallback"));
app.Run();

static void Serve(HttpResponse response, string handler) => response.Headers["Served-By"] = handler;
