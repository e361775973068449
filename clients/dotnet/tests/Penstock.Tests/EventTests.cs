namespace Penstock.Tests;

internal static class EventTests
{
    public static async Task ChannelsAndPatternsAreHeardUntilTheClientIsDisposed()
    {
        var name = Unique();
        using var client = Connect();
        using var things = await client.SubscribeAsync<Thing>([name + ":1", name + ":2"]);
        using var raw = await client.SubscribePatternsAsync<byte[]>([name + ":*"]);
        await client.PublishAsync(name + ":1", "not JSON"u8.ToArray());
        await client.PublishAsync(name + ":2", new Thing("valve"));

        True((await things.ReadAsync()).Missed);
        True(await things.ReadAsync() is { Missed: false, Value.Name: "valve" } heard && heard.Channel == name + ":2");
        Equal(8, (await raw.ReadAsync()).Value!.Length);

        var rest = things.ReadAllAsync().CountAsync();
        client.Dispose();
        Equal(0, await rest);
        await Throws<ObjectDisposedException>(() => things.ReadAsync());
    }

    public static async Task TheMarkerComesOnlyOnceTheSubscriptionIsBack()
    {
        var channel = Unique();
        using var relay = new Relay();
        using var cutOff = Connect(relay.Address);
        using var client = Connect();
        using var numbers = await cutOff.SubscribeAsync<int>([channel]);

        relay.Cut();
        var next = numbers.ReadAsync();
        await client.PublishAsync(channel, 1);
        await Eventually(() => Task.FromResult(relay.Connections.Count > 2));
        await Fails(PenstockError.Unavailable, () => cutOff.SubscribeAsync<int>([channel]));
        True(!next.IsCompleted);

        relay.Restore();
        True((await next).Missed);
        await client.PublishAsync(channel, 2);
        Equal(2, (await numbers.ReadAsync()).Value);
    }

    public static async Task ABacklogIsReplacedWithOneMarker()
    {
        var (inbox, large) = (new Inbox(), new byte[12 << 20]);
        inbox.Put(new Message("first", large));
        inbox.Put(new Message("second", large));
        inbox.Put(new Message("third", large));
        Equal(null, (await inbox.TakeAsync(default))!.Channel);
        Equal("third", (await inbox.TakeAsync(default))!.Channel);
    }
}
