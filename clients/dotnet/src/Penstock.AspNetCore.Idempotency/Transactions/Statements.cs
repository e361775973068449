namespace Penstock;

/// <summary>The SQL of the table. It comes from the file that the Go middleware embeds too.</summary>
internal static class Statements
{
    public const string Savepoint = "SAVEPOINT penstock";
    public const string UndoWrites = "ROLLBACK TO SAVEPOINT penstock";
    public const string Release = "RELEASE SAVEPOINT penstock";
    public const string Probe = "SELECT 1";

    private static readonly Dictionary<string, string> Named = Read();

    public static readonly string Create = Named["create"];
    public static readonly string Index = Named["index"];
    public static readonly string LockSchema = Named["lock_schema"];
    public static readonly string Find = Named["find"];
    public static readonly string Claim = Named["claim"];
    public static readonly string Save = Named["save"];
    public static readonly string Lookup = Named["lookup"];
    public static readonly string Expire = Named["expire"];
    public static readonly string Lift = Named["lift"];
    public static readonly string Keep = Named["keep"];
    public static readonly string Heartbeat = Named["heartbeat"];
    public static readonly string Evict = Named["evict"];
    public static readonly string Mark = Named["mark"];
    public static readonly string Unpublished = Named["unpublished"];
    public static readonly string Sweep = Named["sweep"];

    private static Dictionary<string, string> Read()
    {
        using var file = new StreamReader(typeof(Statements).Assembly.GetManifestResourceStream("statements.sql")!);
        return file.ReadToEnd().Split("-- name: ").Skip(1).Select(part => part.Split('\n', 2)).ToDictionary(part => part[0].Trim(), part => part[1].Trim());
    }
}
