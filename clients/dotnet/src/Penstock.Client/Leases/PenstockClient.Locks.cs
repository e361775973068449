namespace Penstock;

public sealed partial class PenstockClient
{
    // An endless wait is made in rounds, which bounds how long a dead connection goes unnoticed.
    private static readonly TimeSpan WaitRound = TimeSpan.FromMinutes(1);

    /// <summary>Takes a lock, or a semaphore slot, and renews it until it is disposed.</summary>
    /// <param name="key">Names the lock.</param>
    /// <param name="request">Its terms. The default is an exclusive lock with a TTL of 30 seconds, and no wait.</param>
    /// <param name="cancellationToken">Ends the wait. It has no effect on a lock that has been returned.</param>
    /// <returns>The lock, or null if it stayed taken. An outage is an exception, never null.</returns>
    public async Task<PenstockLock?> TryLockAsync(string key, LeaseRequest request = default, CancellationToken cancellationToken = default)
    {
        request = request with { Ttl = request.TtlOrDefault };
        var (started, wait) = (Time.GetTimestamp(), request.Wait);
        do
        {
            var asked = Time.GetTimestamp();
            if (await AcquireLeaseAsync(key, request, cancellationToken).ConfigureAwait(false) is not { } token)
            {
                return null;
            }
            if (await KeepAsync(key, token, request.Ttl, asked).ConfigureAwait(false) is { } held)
            {
                return held;
            }
            request = request with { Wait = wait - Time.GetElapsedTime(started) };
        }
        while (request.Wait > TimeSpan.Zero);
        return null;
    }

    /// <summary>Waits for a lock, or a semaphore slot, and renews it until it is disposed.</summary>
    /// <param name="key">Names the lock.</param>
    /// <param name="request">Its terms. Without a <see cref="LeaseRequest.Wait"/>, only cancellation ends the wait.</param>
    /// <param name="cancellationToken">Ends the wait. It has no effect on a lock that has been returned.</param>
    /// <exception cref="TimeoutException">It was still taken after the request's wait.</exception>
    public async Task<PenstockLock> LockAsync(string key, LeaseRequest request = default, CancellationToken cancellationToken = default)
    {
        var round = request.Wait == TimeSpan.Zero ? request with { Wait = WaitRound } : request;
        do
        {
            if (await TryLockAsync(key, round, cancellationToken).ConfigureAwait(false) is { } held)
            {
                return held;
            }
        }
        while (request.Wait == TimeSpan.Zero);
        throw new TimeoutException($"The lock was still taken after {request.Wait}.");
    }

    /// <summary>Stands for election, and runs <paramref name="lead"/> for each term that it wins.</summary>
    /// <remarks>
    /// A leader that loses its lock is cancelled and stands again, through outages too. One that returns or throws by
    /// itself resigns, and the call ends the same way.
    /// </remarks>
    /// <param name="key">Names the election.</param>
    /// <param name="lead">Gets the term's fence, and a token on which it must stop.</param>
    /// <param name="request">The terms of the lock. Its wait is ignored.</param>
    /// <param name="stoppingToken">Ends the candidacy, and the call then returns normally.</param>
    public async Task LeadAsync(
        string key, Func<long, CancellationToken, Task> lead, LeaseRequest request = default, CancellationToken stoppingToken = default)
    {
        ArgumentNullException.ThrowIfNull(lead);
        do
        {
            PenstockLock? held = null;
            try
            {
                held = await LockAsync(key, request with { Wait = TimeSpan.Zero }, stoppingToken).ConfigureAwait(false);
                await held.WhileAsync(stop => lead(held.Fence, stop), TimeSpan.Zero, stoppingToken).ConfigureAwait(false);
                return;
            }
            catch (OperationCanceledException) when (stoppingToken.IsCancellationRequested)
            {
                return;
            }
            catch (Exception e) when (held is null ? e is PenstockException { IsTransient: true } : e is LockLostException)
            {
                LogStandingAgain(Logger, key, e);
            }
        }
        while (await this.SleepAsync(LeaseTerms.RetryGap(request.TtlOrDefault), stoppingToken).ConfigureAwait(false));
    }

    /// <summary>Starts to renew a lease that was asked for at the given time.</summary>
    /// <returns>Null if it is gone already.</returns>
    private async Task<PenstockLock?> KeepAsync(string key, long token, TimeSpan ttl, long asked)
    {
        // A lease can be trusted only from the moment it was asked for, which after a wait may be long ago.
        if (Time.GetElapsedTime(asked) <= ttl / 3)
        {
            return new PenstockLock(this, key, token, ttl, asked);
        }

        PenstockLock? held = null;
        try
        {
            asked = Time.GetTimestamp();
            if (await RenewLeaseAsync(key, token, ttl).ConfigureAwait(false) && Time.GetElapsedTime(asked) < ttl * PenstockLock.TrustedShare)
            {
                held = new PenstockLock(this, key, token, ttl, asked);
            }
            return held;
        }
        finally
        {
            if (held is null)
            {
                await TryAsync(() => ReleaseLeaseAsync(key, token)).ConfigureAwait(false);
            }
        }
    }

    private static void LogStandingAgain(ClientLog logger, string key, Exception exception) =>
        logger.Warning(20, "StandingAgain", "Standing for election under {Key} again.", [key], exception);
}
