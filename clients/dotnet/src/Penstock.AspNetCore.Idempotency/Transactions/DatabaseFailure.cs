using System.Data.Common;
using System.Net.Sockets;

namespace Penstock;

/// <summary>Reads PostgreSQL's errors, also where a library such as EF Core has wrapped them.</summary>
internal static class DatabaseFailure
{
    public static readonly Problem Unavailable = Problem.Unavailable.Saying("Nothing was committed. Try again.").Soon();

    public static string? StateOf(Exception? e) => e is null ? null : (e as DbException)?.SqlState ?? StateOf(e.InnerException);

    /// <summary>Whether it is a serialization failure or a deadlock.</summary>
    public static bool IsConflict(Exception e) => StateOf(e) is ['4', '0', ..];

    /// <summary>Whether the request's data was refused, by a type, a constraint or a procedure, and so would be again.</summary>
    public static bool IsRefusal(Exception? e) => StateOf(e)?[..2] is "22" or "23" or "P0";

    /// <summary>What to tell the client. The error's text may name hosts and tables, and is left for the log.</summary>
    public static Problem Explain(Exception e) => StateOf(e) switch
    {
        null when e is DbException { IsTransient: true } or OperationCanceledException or TimeoutException or IOException or SocketException => Unavailable,
        { } state when state == "25006" || state[..2] is "08" or "40" or "53" or "55" or "57" or "58" => Unavailable,
        { } state when state[..2] is "28" or "3D" or "3F" or "42" =>
            Problem.Misconfigured.Saying("The database lacks the idempotency table, or refuses the service. Nothing was committed."),
        _ => Problem.Internal.Saying("The transaction failed."),
    };
}
