namespace Penstock;

/// <summary>Why a call failed.</summary>
public enum PenstockError
{
    /// <summary>The server refused the command as written, and changed nothing.</summary>
    Invalid,

    /// <summary>An outage: the server is unreachable, silent or closing. A write may still have happened.</summary>
    Unavailable,

    /// <summary>The server has no memory or disk for the write. This is no outage.</summary>
    Full,

    /// <summary>The key holds another kind of value, which is kept.</summary>
    WrongType,

    /// <summary>No policy has the name that was asked for.</summary>
    UnknownPolicy,

    /// <summary>The access key is missing, wrong or lacks the role.</summary>
    Denied,

    /// <summary>The reply is not one that a Penstock server gives to this command.</summary>
    UnexpectedReply,
}

/// <summary>A call to Penstock failed. A refusal by a limit is a result, never an exception.</summary>
/// <param name="error">Why the call failed.</param>
/// <param name="message">The server's words, or a description of the fault.</param>
/// <param name="innerException">The fault underneath, if any.</param>
public sealed class PenstockException(PenstockError error, string message, Exception? innerException = null)
    : Exception(message, innerException)
{
    /// <summary>Why the call failed.</summary>
    public PenstockError Error { get; } = error;

    /// <summary>Whether the command certainly had no effect, as it never left this process or the node would not run it.</summary>
    internal bool NotSent { get; private init; }

    /// <summary>If a check may have been charged: ends when it proves to have left nothing, which may be never.</summary>
    internal Task? Doubt { get; set; }

    internal bool IsOutage => Error == PenstockError.Unavailable;

    /// <summary>Whether a loop that runs for the life of the process should try again, rather than fail.</summary>
    internal bool IsTransient => Error is PenstockError.Unavailable or PenstockError.Full;

    /// <summary>Whether the same call may succeed later. An operator can mend a full store or a rejected key.</summary>
    internal bool MayPass => Error is PenstockError.Unavailable or PenstockError.Full or PenstockError.Denied;

    /// <summary>Whether the command was handed to the store, and no reply says that it had no effect.</summary>
    internal bool MayHaveRun => IsOutage && !NotSent && (InnerException is not null || Message.StartsWith("UNAVAILABLE INDOUBT ", StringComparison.Ordinal));

    internal static PenstockException FromReply(string line) => new(
        line.Split(' ', 2)[0] switch
        {
            "UNAVAILABLE" or "LOADING" => PenstockError.Unavailable,
            "OOM" => PenstockError.Full,
            "WRONGTYPE" => PenstockError.WrongType,
            "NOPOLICY" => PenstockError.UnknownPolicy,
            "NOAUTH" or "WRONGPASS" or "NOPERM" => PenstockError.Denied,
            _ => PenstockError.Invalid,
        },
        line);

    internal static PenstockException Outage(Exception cause, bool notSent = false) =>
        new(PenstockError.Unavailable, $"Penstock is unavailable: {cause.Message}", cause) { NotSent = notSent };

    internal static PenstockException Unexpected(string what) =>
        new(PenstockError.UnexpectedReply, $"The server answered {what}.");
}
