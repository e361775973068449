namespace Penstock;

/// <summary>What follows an unknown outcome, which is an attempt that ended without a result.</summary>
public enum OnUnknown
{
    /// <summary>Refuse retries until the owner returns or someone settles the key.</summary>
    Hold,

    /// <summary>The next request takes over as a further attempt.</summary>
    Retry,
}

/// <summary>Asks to run an operation at most once. The default asks by key alone, and does not wait.</summary>
public readonly record struct IdempotencyRequest
{
    internal const string NoFingerprint = "none";

    /// <summary>Identifies what is asked for, in up to 128 bytes. The same key with another fingerprint is a conflict.</summary>
    public string? Fingerprint { get; init; }

    /// <summary>How long the owner may stay silent before the outcome is unknown. Zero means 30 seconds, or a shorter retention.</summary>
    public TimeSpan Lock { get; init; }

    /// <summary>How long the result is kept. Zero means 24 hours, and the most is 90 days, for which an unknown outcome is held.</summary>
    public TimeSpan Retention { get; init; }

    /// <summary>How long to wait for the outcome instead of answering <see cref="ClaimState.Pending"/>.</summary>
    public TimeSpan Wait { get; init; }

    /// <summary>Kept in the record by the first claim. Null means retry for <c>RunOnceAsync</c>, and otherwise hold.</summary>
    public OnUnknown? OnUnknown { get; init; }

    /// <summary>A digest of who asks, in up to 128 bytes. Where the record has another, the answer is <see cref="ClaimState.OtherCredentials"/>.</summary>
    public string? Credential { get; init; }

    /// <summary>The method of the request, for an operator to see. The first 32 bytes are kept.</summary>
    public string? Method { get; init; }

    /// <summary>The path of the request, for an operator to see. The first 256 bytes are kept, and no query.</summary>
    public string? Path { get; init; }

    /// <summary>
    /// Names a database that commits the result with the operation itself, and in which the caller holds the key's lock.
    /// The claim at once takes over an unfinished one with the same name, and is not held unless it is abandoned.
    /// </summary>
    public string? Database { get; init; }

    /// <summary>Only looks: it neither claims, takes over nor waits, and answers <see cref="ClaimState.Unclaimed"/> for a free key.</summary>
    public bool Peek { get; init; }

    /// <summary>With <see cref="Peek"/>, makes a record that exists last at least this long from now, up to 90 days.</summary>
    public TimeSpan Keep { get; init; }

    /// <summary>Who can say what became of the attempt, and what the store keeps for it. An unknown claim may then bring the turn to ask.</summary>
    internal (string Name, string About)? Resolver { get; init; }

    internal TimeSpan RetentionOrDefault => Retention == TimeSpan.Zero ? TimeSpan.FromHours(24) : Retention;

    internal TimeSpan LockOrDefault =>
        Lock == TimeSpan.Zero ? TimeSpan.FromTicks(Math.Min(30 * TimeSpan.TicksPerSecond, RetentionOrDefault.Ticks)) : Lock;
}

/// <summary>What a claim on a key found.</summary>
public enum ClaimState
{
    /// <summary>The key is the caller's: run the operation, then complete or abort.</summary>
    Acquired,

    /// <summary>Another caller is running it.</summary>
    Pending,

    /// <summary>It has run, and here is its result.</summary>
    Completed,

    /// <summary>The key belongs to another request.</summary>
    Conflict,

    /// <summary>Its owner went silent. It may have run.</summary>
    Unknown,

    /// <summary>The key belongs to someone else.</summary>
    OtherCredentials,

    /// <summary>There is no record. Only those who merely look get this answer.</summary>
    Unclaimed,
}

/// <summary>The state of a key as <see cref="PenstockClient.BeginAsync"/> found or made it.</summary>
/// <param name="State">What was found.</param>
/// <param name="Token">When acquired, the proof of the claim.</param>
/// <param name="Attempt">When acquired: 1, or more after a takeover or a resolver's answer. When unclaimed: the last number that the key will not use again.</param>
/// <param name="Result">When completed, what the owner stored.</param>
public readonly record struct IdempotencyClaim(ClaimState State, long Token, int Attempt, ReadOnlyMemory<byte> Result)
{
    internal QuestionTurn? Question { get; init; }
}

/// <summary>Describes a key to whoever may have to settle it.</summary>
/// <param name="State">Unclaimed, pending, unknown or completed.</param>
/// <param name="AttemptId">Names the latest attempt, and is the token that its owner got.</param>
/// <param name="Method">The method of the request, or empty.</param>
/// <param name="Path">The path of the request, or empty.</param>
public readonly record struct IdempotencyRecord(ClaimState State, long AttemptId, string Method, string Path);
