namespace Penstock;

/// <summary>Says which spellings of a query are the same page. In a name, * stands for any text.</summary>
/// <remarks>What it leaves out of the key is also taken out of the request that fills the entry.</remarks>
public sealed record CacheQuery
{
    /// <summary>Parameters to leave out, such as utm_*.</summary>
    public IReadOnlyList<string> Ignore { get; init; } = [];

    /// <summary>If there are any, the parameters to keep.</summary>
    public IReadOnlyList<string> Only { get; init; } = [];

    /// <summary>Whether to order parameters by name. Those with one name keep their order.</summary>
    public bool Sort { get; init; }
}
