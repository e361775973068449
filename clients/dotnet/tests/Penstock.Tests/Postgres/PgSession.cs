using System.Buffers.Binary;
using System.Data;
using System.Data.Common;
using System.Globalization;
using System.Net;
using System.Net.Sockets;
using System.Text;

namespace Penstock.Tests;

/// <summary>An error from PostgreSQL, or without a state, a failure to reach it.</summary>
internal sealed class PgException(string message, string? state = null, Exception? cause = null) : DbException(message, cause)
{
    public override string? SqlState => state;

    public override bool IsTransient => state is null;
}

/// <summary>One connection to a PostgreSQL that trusts its users. It speaks the extended query protocol, with values as text.</summary>
internal sealed class PgSession : IDisposable
{
    private const int Bool = 16, Bytea = 17, Int8 = 20, Int4 = 23, Text = 25;

    private readonly TcpClient _tcp = new() { NoDelay = true };

    public bool IsBroken { get; private set; }

    public bool InTransaction { get; private set; }

    public async Task StartAsync(Uri url, string schema, CancellationToken cancel)
    {
        await GuardAsync(() => _tcp.ConnectAsync(IPEndPoint.Parse(url.Authority), cancel).AsTask());
        string[] settings = ["user", url.UserInfo, "database", url.AbsolutePath[1..], "search_path", schema, ""];
        await ExchangeAsync(Message("", [Number(3 << 16), .. settings.Select(Name)]), cancel);
    }

    public Task<DataTable> QueryAsync(string sql, object?[] values, CancellationToken cancel)
    {
        var (count, none) = (Number(values.Length)[2..], new byte[2]);
        return ExchangeAsync([
            .. Message("P", Name(""), Name(sql), count, [.. values.SelectMany(value => Number(TypeOf(value)))]),
            .. Message("B", Name(""), Name(""), none, count, [.. values.SelectMany(Encode)], none),
            .. Message("D", Name("P")),
            .. Message("E", Name(""), Number(0)),
            .. Message("S")], cancel);
    }

    public void Dispose()
    {
        IsBroken = true;
        _tcp.Dispose();
    }

    private static int TypeOf(object? value) => value switch { byte[] => Bytea, long => Int8, int => Int4, string => Text, _ => 0 };

    private static byte[] Encode(object? value)
    {
        var text = Encoding.UTF8.GetBytes(value is byte[] bytes ? @"\x" + Convert.ToHexString(bytes) : FormattableString.Invariant($"{value}"));
        return [.. Number(text.Length), .. text];
    }

    private static object Decode(int type, string text) => type switch
    {
        Bool => text == "t",
        Bytea => Convert.FromHexString(text[2..]),
        Int8 => long.Parse(text, CultureInfo.InvariantCulture),
        Int4 => (object)int.Parse(text, CultureInfo.InvariantCulture),
        _ => text,
    };

    private static byte[] Number(int number) => BitConverter.GetBytes(IPAddress.HostToNetworkOrder(number));

    private static byte[] Name(string text) => Encoding.UTF8.GetBytes(text + '\0');

    private static byte[] Message(string kind, params byte[][] parts) =>
        [.. Encoding.ASCII.GetBytes(kind), .. Number(4 + parts.Sum(part => part.Length)), .. parts.SelectMany(part => part)];

    private static IEnumerable<int> ColumnTypes(byte[] body)
    {
        for (var at = 2; at < body.Length; at += 18)
        {
            at = Array.IndexOf(body, (byte)0, at) + 1;
            yield return BinaryPrimitives.ReadInt32BigEndian(body.AsSpan(at + 6));
        }
    }

    private static IEnumerable<object> Values(byte[] body, int[] types)
    {
        var at = 2;
        foreach (var type in types)
        {
            var length = BinaryPrimitives.ReadInt32BigEndian(body.AsSpan(at));
            yield return length < 0 ? DBNull.Value : Decode(type, Encoding.UTF8.GetString(body, at + 4, length));
            at += 4 + Math.Max(length, 0);
        }
    }

    private async Task<DataTable> ExchangeAsync(byte[] request, CancellationToken cancel)
    {
        var (table, head, types, error) = (new DataTable(), new byte[5], Array.Empty<int>(), default(PgException));
        await GuardAsync(async () =>
        {
            var stream = _tcp.GetStream();
            await stream.WriteAsync(request, cancel);
            while (head[0] != 'Z')
            {
                await stream.ReadExactlyAsync(head, cancel);
                var body = new byte[BinaryPrimitives.ReadInt32BigEndian(head.AsSpan(1)) - 4];
                await stream.ReadExactlyAsync(body, cancel);
                switch ((char)head[0])
                {
                    case 'T':
                        types = [.. ColumnTypes(body)];
                        table.Columns.AddRange([.. types.Select(_ => new DataColumn(null, typeof(object)))]);
                        break;
                    case 'D':
                        table.Rows.Add([.. Values(body, types)]);
                        break;
                    case 'E':
                        var fields = Encoding.UTF8.GetString(body).Split('\0', StringSplitOptions.RemoveEmptyEntries).ToDictionary(f => f[0], f => f[1..]);
                        error = new PgException(fields['M'], fields['C']);
                        if (fields['V'] != "ERROR")
                        {
                            Dispose();
                            return;
                        }
                        break;
                    case 'Z':
                        InTransaction = body[0] != 'I';
                        break;
                }
            }
        });
        return error is null ? table : throw error;
    }

    private async Task GuardAsync(Func<Task> talk)
    {
        try
        {
            await talk();
        }
        catch (Exception e) when (e is IOException or SocketException or OperationCanceledException)
        {
            Dispose();
            throw e as OperationCanceledException ?? (Exception)new PgException("The connection failed.", cause: e);
        }
    }
}
