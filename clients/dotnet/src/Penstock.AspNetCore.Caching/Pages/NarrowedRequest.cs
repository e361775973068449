using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace Penstock;

/// <summary>Takes out of a request what the key leaves out, so that a handler cannot build an entry from it.</summary>
internal sealed class NarrowedRequest : IDisposable
{
    private readonly IHttpRequestFeature _request;
    private readonly (string Target, string Query, IHeaderDictionary Headers) _sent;

    private NarrowedRequest(HttpContext context, KeyRules rules, Narrowed target, Narrowed? cookies)
    {
        _request = context.Features.GetRequiredFeature<IHttpRequestFeature>();
        _sent = (_request.RawTarget, _request.QueryString, _request.Headers);
        HidCredential = target.HidCredential || cookies?.HidCredential == true;
        if (target.Text != context.Request.Target())
        {
            // Earlier middleware may have rewritten the query.
            (_request.RawTarget, _request.QueryString) = (target.Text, _sent.Query is ['?', .. var query] ? rules.Query(query).Text : "");
        }
        if (cookies is not null)
        {
            _request.Headers = _sent.Headers.Copy();
            _request.Headers.Cookie = cookies.Text.Length > 0 ? cookies.Text : null;
        }
    }

    /// <summary>Whether it took what may be a credential, with which earlier middleware may have signed someone in.</summary>
    public bool HidCredential { get; }

    /// <returns>Null if there is nothing to leave out.</returns>
    public static NarrowedRequest? Of(HttpContext context, KeyRules rules)
    {
        var sent = context.Request.Target();
        var (target, cookies) = (rules.NarrowsQuery ? rules.Target(sent) : null, rules.Cookies(context.Request.Headers));
        return (target is null || target.Text == sent) && cookies is null ? null : new(context, rules, target ?? new(sent, false), cookies);
    }

    /// <summary>Makes the request whole again.</summary>
    public void Dispose() => (_request.RawTarget, _request.QueryString, _request.Headers) = _sent;
}
