namespace Penstock;

/// <summary>Rides out a restart: tries a call again, for a bounded time, where that cannot make it count twice.</summary>
internal sealed class Resender(Dialer dialer, TimeSpan reconnectWait, TimeProvider time)
{
    public async Task<RespValue> SendAsync<TCall>(
        bool repeatable, TCall call, Func<TCall, CancellationToken, Task<RespValue>> send, CancellationToken cancellationToken)
    {
        var (failedAt, inDoubt) = ((long?)null, false);
        while (true)
        {
            try
            {
                return await send(call, cancellationToken).ConfigureAwait(false);
            }
            catch (UnsentException) when (inDoubt)
            {
                throw new OperationCanceledException(cancellationToken);
            }
            catch (PenstockException e) when (e.IsOutage)
            {
                inDoubt |= !e.NotSent;

                // A connection often turns out to be dead only when it is used, after a restart or an idle spell behind a
                // NAT. So does a node that stops or has lost its Valkey. A silent server has had its time already.
                var broke = e.InnerException is NotRunException || (repeatable && e is { NotSent: false, InnerException: IOException or null });
                var first = failedAt is null;
                failedAt ??= time.GetTimestamp();
                if (broke && first)
                {
                    continue;
                }
                if (!(broke || e.NotSent) || dialer.IsBroken || time.GetElapsedTime(failedAt.Value) >= reconnectWait)
                {
                    if (inDoubt && e.NotSent)
                    {
                        throw PenstockException.Outage(e.InnerException!); // an earlier copy was sent
                    }
                    throw;
                }
            }

            await Task.Delay(Dialer.RetryGap, time, cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            if (cancellationToken.IsCancellationRequested)
            {
                throw inDoubt ? new OperationCanceledException(cancellationToken) : new UnsentException(cancellationToken);
            }
        }
    }
}
