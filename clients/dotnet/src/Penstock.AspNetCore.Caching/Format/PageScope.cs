namespace Penstock;

/// <summary>Whom a request shares entries with.</summary>
/// <param name="Tenant">Its tenant, or empty.</param>
/// <param name="Owner">The caller, if it shares with nobody.</param>
/// <param name="Group">The end of the key, for a group within the tenant.</param>
/// <param name="Audience">One of <see cref="Audiences"/>.</param>
internal sealed record PageScope(string Tenant, string Owner = "", string Group = "", string Audience = Audiences.Anonymous)
{
    /// <param name="who">The tenant and caller.</param>
    /// <param name="known">Whether there is a caller or a signed-in user, or the endpoint requires authorization.</param>
    /// <param name="credentials">Whether the request has any.</param>
    /// <param name="perCaller">The endpoint's option.</param>
    /// <param name="perTenant">The endpoint's option.</param>
    /// <returns>Null if the request must pass the cache by.</returns>
    public static PageScope? Of(Identity who, bool known, bool credentials, bool perCaller, bool perTenant) =>
        (known, credentials, perTenant && who.Tenant.Length > 0) switch
        {
            _ when perCaller && who.Caller.Length > 0 => new(who.Tenant, Owner: who.Caller),
            (true, _, true) => new(who.Tenant, Group: ":callers"),
            (true, _, false) => null,
            (_, true, _) => new(who.Tenant, Audience: Audiences.Credentialed),
            _ => new(who.Tenant),
        };

    /// <summary>Gets the key at which a lookup starts.</summary>
    public string Key(Page page, string site) => page.Key(Tenant, Owner) + (site.Length > 0 ? ":site-" + site : "") + Group;
}
