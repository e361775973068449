namespace Penstock;

/// <summary>The answer to a credit.</summary>
/// <param name="Balance">The balance as it is now; below zero in debt.</param>
/// <param name="Duplicate">Whether the ID was known, so that nothing was added.</param>
public readonly record struct Credited(long Balance, bool Duplicate);

public sealed partial class PenstockClient
{
    /// <summary>Adds to a tenant's prepaid balance. It needs the admin role.</summary>
    /// <param name="policy">A policy of the server.</param>
    /// <param name="tenant">Whose balance it is.</param>
    /// <param name="name">The name of the balance among the policy's limits.</param>
    /// <param name="amount">From 1 to 2^53.</param>
    /// <param name="id">Up to 128 bytes that make a repeat count once, however late it comes.</param>
    /// <param name="cancellationToken">Ends the wait for the reply.</param>
    public async Task<Credited> CreditAsync(string policy, string tenant, string name, long amount, string id, CancellationToken cancellationToken = default)
    {
        var command = new Command("POLICY.CREDIT") { Repeatable = true }.Add(policy).Add(tenant).Add(name).Add(amount).Add(id);
        var reply = await CallAsync(command, cancellationToken).ConfigureAwait(false);
        return new Credited(reply[0].AsInt64(), reply[1].AsInt64() != 0);
    }
}
