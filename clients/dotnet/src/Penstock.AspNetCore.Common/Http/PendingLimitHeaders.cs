using Microsoft.AspNetCore.Http;

namespace Penstock;

/// <summary>A feature with a request's limit headers. They join the response only as it leaves, or an output cache would give them to others.</summary>
internal sealed class PendingLimitHeaders : HeaderDictionary
{
    public bool SentEarly { get; set; }
}
