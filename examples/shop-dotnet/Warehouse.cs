using System.Collections.Concurrent;

namespace Shop;

internal sealed record Product(string Sku, string Name, long Cents);

internal sealed record Order(string Id, string Sku, long Quantity, long Cents);

/// <summary>Keeps products and orders in memory, where a real shop has a database.</summary>
internal sealed class Warehouse
{
    private readonly Product[] _products =
    [
        new("valve", "Gate valve", 4900),
        new("gauge", "Pressure gauge", 1850),
        new("pipe", "Steel pipe", 1200),
    ];

    private readonly ConcurrentDictionary<string, ConcurrentQueue<Order>> _orders = new();

    public Product[] Products => [.. _products];

    public bool SetPrice(string sku, long cents)
    {
        var index = Array.FindIndex(_products, product => product.Sku == sku);
        if (index >= 0)
        {
            _products[index] = _products[index] with { Cents = cents };
        }
        return index >= 0;
    }

    public ConcurrentQueue<Order> OrdersOf(string tenant) => _orders.GetOrAdd(tenant, _ => []);
}
