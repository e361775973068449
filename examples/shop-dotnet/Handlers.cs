using System.Security.Claims;
using Penstock;

namespace Shop;

internal sealed record Price(long Cents);

internal sealed record NewOrder(string? Sku, long Quantity);

internal static class Handlers
{
    public const string CatalogTag = "catalog";

    // Stands for a payment provider or a heavy query.
    private static readonly TimeSpan SlowWork = TimeSpan.FromMilliseconds(200);

    // Each build has its own edition, which shows how rarely this runs.
    public static async Task<IResult> ListCatalog(Warehouse warehouse)
    {
        var products = warehouse.Products;
        await Task.Delay(SlowWork);
        return Results.Ok(new { edition = Guid.NewGuid(), products });
    }

    public static async Task<IResult> SetPrice(string sku, Price price, Warehouse warehouse, PenstockCache cache)
    {
        if (price.Cents is < 1 or > 100_000_000)
        {
            return Results.Text("cents must be from 1 to 100000000", statusCode: StatusCodes.Status400BadRequest);
        }
        if (!warehouse.SetPrice(sku, price.Cents))
        {
            return Results.NotFound();
        }
        try
        {
            // Purge after the write: a build that read the old price is then discarded.
            await cache.RemoveByTagAsync(CatalogTag);
            return Results.NoContent();
        }
        catch (PenstockException)
        {
            return Results.Text("the price is set, but the catalog may not show it: try again", statusCode: StatusCodes.Status503ServiceUnavailable);
        }
    }

    // This knows nothing of retries. The middleware runs it once for each key.
    public static async Task<IResult> CreateOrder(NewOrder wanted, ClaimsPrincipal user, Warehouse warehouse)
    {
        if (warehouse.Products.FirstOrDefault(p => p.Sku == wanted.Sku) is not { } product || wanted.Quantity is < 1 or > 1000)
        {
            return Results.Text("give a sku from the catalog and a quantity from 1 to 1000", statusCode: StatusCodes.Status400BadRequest);
        }
        await Task.Delay(SlowWork);
        var order = new Order(Guid.NewGuid().ToString("N"), product.Sku, wanted.Quantity, product.Cents * wanted.Quantity);
        warehouse.OrdersOf(user.Tenant()!).Enqueue(order);
        return Results.Created($"/orders/{order.Id}", order);
    }

    public static Order[] ListOrders(ClaimsPrincipal user, Warehouse warehouse) => [.. warehouse.OrdersOf(user.Tenant()!)];

    public static IResult GetOrder(string id, ClaimsPrincipal user, Warehouse warehouse) =>
        ListOrders(user, warehouse).FirstOrDefault(order => order.Id == id) is { } found ? Results.Ok(found) : Results.NotFound();
}
