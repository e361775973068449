using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Endpoint metadata that asks for one lock.</summary>
internal interface ILockMetadata : INeedsMiddleware
{
    LockOptions Apply(LockOptions defaults);
}

internal sealed record LockMetadata(string Template, Func<HttpContext, string?>? KeySelector, Action<LockOptions>? Configure) : ILockMetadata
{
    public Type Middleware => typeof(LockMiddleware);

    public LockOptions Apply(LockOptions defaults)
    {
        var options = defaults.CopyFor(Template, KeySelector);
        Configure?.Invoke(options);
        return options;
    }
}

/// <summary>The locks of a request, by key.</summary>
internal sealed class HeldLocks : Dictionary<string, PenstockLock>
{
    /// <summary>The keys as the request spelt them, which are those that its handler knows.</summary>
    public HashSet<string> Named { get; } = [];
}

/// <summary>Takes an endpoint's locks, runs its handler, and releases them however that ends.</summary>
internal sealed class LockMiddleware(PenstockClient client, IOptions<LockOptions> defaults, Reporter reporter) : EndpointMiddleware<LockOptions[]>
{
    private const string Kind = "lock";

    private static readonly Problem Busy = Problem.ResourceBusy.Saying("The request was not run. Try again shortly.").Soon();
    private static readonly Problem Unnamed = Problem.Misconfigured.Saying("The route does not say which resource to lock.");

    protected override LockOptions[]? Plan(EndpointMetadataCollection metadata)
    {
        LockOptions[] locks = [.. metadata.GetOrderedMetadata<ILockMetadata>().Select(wanted => wanted.Apply(defaults.Value))];
        Array.ForEach(locks, options => options.Validate().ThrowIfFailed<LockOptions>());
        return locks.Length > 0 ? locks : null;
    }

    protected override async Task InvokeAsync(HttpContext context, RequestDelegate next, LockOptions[] plan)
    {
        // A plain key excludes other spellings, and the key as spelt whoever locks the resource by that name.
        var wanted = new Dictionary<string, Wanted>(StringComparer.Ordinal);
        foreach (var options in plan)
        {
            if (options.KeyOf(context, plain: false) is not { Length: > 0 } spelt)
            {
                await RefuseAsync(context, "error", Unnamed, new InvalidOperationException($"The request has no key for the lock {options.Template}."));
                return;
            }
            var plain = options.KeySelector is null && options.KeyOf(context, plain: true) is { Length: > 0 } key ? key : spelt;
            wanted[spelt] = new Wanted(options, IsPlain: plain == spelt, IsNamed: true);
            wanted.TryAdd(plain, new Wanted(options, IsPlain: true, IsNamed: false));
        }

        var held = new HeldLocks();
        try
        {
            if (await TakeAsync(context, wanted, held))
            {
                await RunAsync(context, next, held);
            }
        }
        finally
        {
            // The next holder must see what this one wrote.
            if (!AfterTransaction.TryAdd(() => ReleaseAsync(held)))
            {
                await ReleaseAsync(held);
            }
        }
    }

    private async Task ReleaseAsync(HeldLocks held)
    {
        if (!(await Task.WhenAll(held.Values.Select(one => one.ReleaseAsync()))).All(lasted => lasted))
        {
            reporter.Report(Kind, "lost", new LockLostException());
        }
    }

    /// <returns>False if the request has been refused.</returns>
    private async Task<bool> TakeAsync(HttpContext context, Dictionary<string, Wanted> wanted, HeldLocks held)
    {
        try
        {
            // Each key once and always in the same order, so that a request waits neither for itself nor in a circle.
            foreach (var (key, (options, _, named)) in wanted.OrderBy(one => !one.Value.IsPlain).ThenBy(one => one.Key, StringComparer.Ordinal))
            {
                var request = new LeaseRequest(options.Ttl) { Wait = options.Wait, Holders = options.Holders };
                if (await client.TryLockAsync(key, request, context.RequestAborted) is not { } taken)
                {
                    await RefuseAsync(context, "busy", Busy);
                    return false;
                }
                held.Add(key, taken);
                if (named)
                {
                    held.Named.Add(key);
                }
            }
            reporter.Report(Kind, "acquired");
            return true;
        }
        catch (PenstockException e)
        {
            await RefuseAsync(context, "error", Problem.From(e), e);
            return false;
        }
        catch (OperationCanceledException)
        {
            Skip(context, "cancelled");
            throw;
        }
    }

    private static async Task RunAsync(HttpContext context, RequestDelegate next, HeldLocks held)
    {
        var aborted = context.RequestAborted;
        using var stop = CancellationTokenSource.CreateLinkedTokenSource([aborted, .. held.Values.Select(one => one.Lost)]);
        context.Features.Set(held);
        context.RequestAborted = stop.Token;
        try
        {
            await next(context);
        }
        finally
        {
            context.RequestAborted = aborted;
        }

        // The framework stops writing a result in silence once it is cancelled, and what is left must not pass for a success.
        if (context.Response.StatusCode < StatusCodes.Status300MultipleChoices && held.Values.Any(one => one.Lost.IsCancellationRequested))
        {
            throw new LockLostException();
        }
    }

    private Task RefuseAsync(HttpContext context, string outcome, Problem problem, Exception? failure = null)
    {
        Skip(context, outcome, failure);
        return problem.WriteAsync(context.Response);
    }

    private void Skip(HttpContext context, string outcome, Exception? failure = null)
    {
        reporter.Report(Kind, outcome, failure);
        context.Features.Set(HandlerSkipped.Instance);
    }

    private sealed record Wanted(LockOptions Options, bool IsPlain, bool IsNamed);
}
