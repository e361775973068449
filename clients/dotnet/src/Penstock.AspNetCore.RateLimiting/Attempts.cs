namespace Penstock;

/// <summary>
/// Tracks, in this process, each address's charges that an answer may yet take back. Without it, logins that succeed at the same
/// time would crowd each other out.
/// </summary>
internal sealed class Attempts(TimeProvider time)
{
    private static readonly TimeSpan Wait = TimeSpan.FromSeconds(2);

    private readonly Dictionary<string, Group> _groups = [];

    /// <summary>Opens an attempt, before its check.</summary>
    public Attempt Begin(string address)
    {
        lock (_groups)
        {
            var group = _groups[address] = _groups.GetValueOrDefault(address) ?? new();
            group.Users++;
            group.Open++;
            return new Attempt(_groups, address, group, time);
        }
    }

    internal sealed class Group
    {
        public int Users { get; set; } // attempts that are open or waiting

        public int Open { get; set; } // being checked or answered

        public int Refunded { get; set; } // refunds that no waiter has followed up

        public TaskCompletionSource? Changed { get; set; }
    }

    internal sealed class Attempt(Dictionary<string, Group> groups, string address, Group group, TimeProvider time) : IDisposable
    {
        private readonly long _began = time.GetTimestamp();
        private bool _open = true;
        private bool _ended;

        /// <summary>After a refusal, waits for the other attempts.</summary>
        /// <returns>Whether one was refunded, so that another check may pass.</returns>
        public async Task<bool> AgainAsync(CancellationToken aborted)
        {
            while (true)
            {
                Task changed;
                var left = Wait - time.GetElapsedTime(_began);
                lock (groups)
                {
                    Close();
                    if (left <= TimeSpan.Zero || aborted.IsCancellationRequested || group.Refunded + group.Open == 0)
                    {
                        return false;
                    }
                    if (group.Refunded > 0)
                    {
                        group.Refunded--;
                        group.Open++;
                        return _open = true;
                    }
                    changed = (group.Changed ??= new(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
                }
                await changed.WaitAsync(left, time, aborted).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            }
        }

        /// <summary>Says whether the charge was taken back. Only the first call counts.</summary>
        public void End(bool refunded)
        {
            lock (groups)
            {
                if (_ended)
                {
                    return;
                }
                _ended = true;
                group.Refunded = Math.Min(group.Refunded + (refunded ? 1 : 0), group.Users); // no more can be waiting for one
                Close();
                if (--group.Users == 0)
                {
                    groups.Remove(address);
                }
            }
        }

        public void Dispose() => End(refunded: false);

        private void Close()
        {
            if (_open && (--group.Open == 0 || group.Refunded > 0))
            {
                group.Changed?.SetResult();
                group.Changed = null;
            }
            _open = false;
        }
    }
}
