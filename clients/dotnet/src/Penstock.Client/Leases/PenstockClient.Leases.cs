namespace Penstock;

/// <summary>Asks for a lease on a key.</summary>
/// <param name="Ttl">How long the lease lasts unless renewed. For a lock, zero means 30 seconds.</param>
public readonly record struct LeaseRequest(TimeSpan Ttl)
{
    /// <summary>Zero for an exclusive lease, else the size of a semaphore.</summary>
    public long Holders { get; init; }

    /// <summary>How long to wait for the lease.</summary>
    public TimeSpan Wait { get; init; }

    internal TimeSpan TtlOrDefault => Ttl == TimeSpan.Zero ? LeaseTerms.DefaultTtl : Ttl;
}

public sealed partial class PenstockClient
{
    /// <summary>Takes a lease that the caller renews and releases. <see cref="TryLockAsync"/> does both for you.</summary>
    /// <returns>The token, which is greater than that of every earlier holder, or null if it stayed taken.</returns>
    public async Task<long?> AcquireLeaseAsync(string key, LeaseRequest request, CancellationToken cancellationToken = default)
    {
        Command Build()
        {
            var command = request.Holders == 0 ? new Command("LEASE").Add(key) : new Command("SEMAPHORE").Add(key).Add(request.Holders);
            command.Unclaimed = ReleaseUnclaimed;
            return command.Add(request.Ttl);
        }

        void ReleaseUnclaimed(RespValue reply)
        {
            if (!reply.IsNull)
            {
                Forget(() => ReleaseLeaseAsync(key, reply.AsInt64()));
            }
        }

        var token = await WaitAsync(Build, static reply => reply.IsNull, request.Wait, cancellationToken).ConfigureAwait(false);
        return token.IsNull ? null : token.AsInt64();
    }

    /// <summary>Makes a lease last for <paramref name="ttl"/> from now.</summary>
    /// <returns>False if the lease has expired.</returns>
    public Task<bool> RenewLeaseAsync(string key, long token, TimeSpan ttl, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("RENEW") { Repeatable = true }.Add(key).Add(token).Add(ttl), cancellationToken);

    /// <summary>Frees a lease.</summary>
    /// <returns>False if the lease has expired.</returns>
    public Task<bool> ReleaseLeaseAsync(string key, long token, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("RELEASE").Add(key).Add(token), cancellationToken);

    /// <summary>Marks a key as seen for <paramref name="ttl"/>.</summary>
    /// <returns>True for the one call that made the mark.</returns>
    public Task<bool> OnceAsync(string key, TimeSpan ttl, CancellationToken cancellationToken = default) =>
        ConfirmAsync(new Command("ONCE").Add(key).Add(ttl), cancellationToken);
}
