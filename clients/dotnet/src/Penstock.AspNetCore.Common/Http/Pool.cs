using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;

namespace Penstock;

/// <summary>Shares a number of bytes among clients.</summary>
/// <remarks>
/// A client gets more only while it holds no more than would be left, so the one that holds the most is refused first, and
/// leaves half to the others. If they fill the pool all the same, a newcomer evicts from the largest.
/// </remarks>
internal sealed partial class Pool(string name, long bound)
{
    private static readonly TimeSpan LogGap = TimeSpan.FromSeconds(10);

    // Guards everything that changes, in the holds too.
    private readonly Lock _gate = new();
    private readonly Dictionary<string, Account> _accounts = [];
    private TaskCompletionSource? _freed;
    private DateTimeOffset _logged;

    public string Name => name;

    public long Bound { get; set; } = bound;

    /// <summary>What cannot be refused may take it past <see cref="Bound"/>.</summary>
    public long Used { get; private set; }

    /// <summary>Refusals of clients that held nothing.</summary>
    public long Full { get; private set; }

    /// <summary>Refusals of clients that had their share.</summary>
    public long OverShare { get; private set; }

    public DateTimeOffset LatestRefusal { get; private set; }

    /// <summary>Counts and logs the refusal of a request.</summary>
    public void Refuse(HttpContext context)
    {
        var client = InFlight.ClientOf(context);
        lock (_gate)
        {
            _ = _accounts.ContainsKey(client) ? OverShare++ : Full++;
            LatestRefusal = TimeProvider.System.GetUtcNow();
            if (LatestRefusal - _logged < LogGap)
            {
                return;
            }
            _logged = LatestRefusal;
        }
        if (context.RequestServices?.GetService<ILogger<Pool>>() is { } logger)
        {
            LogRefusal(logger, name, client, Full + OverShare);
        }
    }

    /// <summary>Refuses the request if the pool is past its bound, with that client holding at least an equal share.</summary>
    public bool RefusesOverdrawn(HttpContext context)
    {
        if (Used <= Bound)
        {
            return false;
        }
        var client = InFlight.ClientOf(context);
        lock (_gate)
        {
            if (!_accounts.TryGetValue(client, out var account) || account.Size * _accounts.Count < Used)
            {
                return false;
            }
        }
        Refuse(context);
        return true;
    }

    [LoggerMessage(60, LogLevel.Warning, "The pool {Pool} has no room for {Client}. It has refused {Refusals} requests.", EventName = "NoRoom")]
    private static partial void LogRefusal(ILogger logger, string pool, string client, long refusals);

    /// <summary>The bytes that one request has of a pool. Disposing empties it.</summary>
    public sealed class Hold(Pool pool, string client) : IDisposable
    {
        private long _size;

        /// <summary>If set, the pool may empty the hold for a client that has less. It then calls this, which must not block.</summary>
        public Action? OnEvicted { get; set; }

        /// <summary>Makes the hold this size if there is room.</summary>
        public bool Try(long size)
        {
            lock (pool._gate)
            {
                if (size > _size)
                {
                    var account = pool._accounts.GetValueOrDefault(client);
                    var others = (account?.Size ?? 0) - _size;

                    // Users behind one address are one client, so its lesser requests get further.
                    var spare = 2 * size * account?.Holds.Count < others ? others / 2 : others;
                    long Left() => pool.Bound - pool.Used - (size - _size);
                    while (Left() < 0 && Evict(others + size))
                    {
                    }
                    if (Left() < spare)
                    {
                        return false;
                    }
                }
                Force(size);
                return true;
            }
        }

        /// <summary>Waits until there is room, or else overdraws the pool once the token is cancelled.</summary>
        public async Task InsistAsync(long size, CancellationToken patience)
        {
            while (!patience.IsCancellationRequested)
            {
                Task freed;
                lock (pool._gate)
                {
                    if (Try(size))
                    {
                        return;
                    }
                    freed = (pool._freed ??= new(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
                }
                await freed.WaitAsync(patience).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            }
            Force(size);
        }

        /// <summary>Makes the hold this size whatever the bound.</summary>
        public void Force(long size)
        {
            lock (pool._gate)
            {
                var change = size - _size;
                if (change == 0)
                {
                    return;
                }
                var account = pool._accounts[client] = pool._accounts.GetValueOrDefault(client) ?? new Account();
                (_size, account.Size, pool.Used) = (size, account.Size + change, pool.Used + change);
                _ = size > 0 ? account.Holds.Add(this) : account.Holds.Remove(this);
                if (account.Size == 0)
                {
                    pool._accounts.Remove(client);
                }
                if (change < 0)
                {
                    pool._freed?.SetResult();
                    pool._freed = null;
                }
            }
        }

        public void Dispose() => Force(0);

        private bool Evict(long above)
        {
            var victim = pool._accounts.Values.Where(account => account.Size > above).OrderByDescending(account => account.Size)
                .SelectMany(account => account.Holds).FirstOrDefault(hold => hold.OnEvicted is not null);
            victim?.Force(0);
            victim?.OnEvicted?.Invoke();
            return victim is not null;
        }
    }

    private sealed class Account
    {
        public long Size { get; set; }

        public HashSet<Hold> Holds { get; } = [];
    }
}
