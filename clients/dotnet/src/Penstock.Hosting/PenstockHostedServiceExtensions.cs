using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Hosting;
using Penstock;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Runs workers, schedules and leaders as hosted services, on the default <see cref="PenstockClient"/>.</summary>
public static class PenstockHostedServiceExtensions
{
    /// <summary>Adds a worker that gives each job a scope of its own. Its options are named after the queue, and checked at the start.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="queue">The queue's name.</param>
    /// <param name="handler">Gets the job, the services of its scope and a token, as <see cref="IJobHandler{T}"/> does.</param>
    /// <param name="configure">Sets the options.</param>
    public static IServiceCollection AddPenstockWorker<T>(
        this IServiceCollection services,
        string queue,
        Func<Job<T>, IServiceProvider, CancellationToken, Task> handler,
        Action<WorkerOptions>? configure = null)
    {
        WorkerOptions.CheckQueue(queue);
        ArgumentNullException.ThrowIfNull(handler);
        services.AddChecked(static options => options.Check().Result, configure, queue);
        return services.AddLoop((host, stop) =>
            host.Client.WorkAsync(queue, host.Scoped(handler), host.OptionsOf<WorkerOptions>(queue), stop, host.Hurry));
    }

    /// <summary>Adds a worker that resolves a <typeparamref name="THandler"/> for each job.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="queue">The queue's name.</param>
    /// <param name="configure">Sets the options.</param>
    public static IServiceCollection AddPenstockWorker<T, THandler>(this IServiceCollection services, string queue, Action<WorkerOptions>? configure = null)
        where THandler : class, IJobHandler<T>
    {
        services.TryAddScoped<THandler>();
        return services.AddPenstockWorker<T>(queue, static (job, scope, cancel) => scope.GetRequiredService<THandler>().HandleAsync(job, cancel), configure);
    }

    /// <summary>Adds a task that one instance runs in each window. Its options are named after the schedule, and checked at the start.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="name">Names the schedule.</param>
    /// <param name="every">The length of a window.</param>
    /// <param name="task">Gets the window, the services of its scope and a token, as <see cref="IScheduledTask"/> does.</param>
    /// <param name="configure">Sets the other options.</param>
    public static IServiceCollection AddPenstockSchedule(
        this IServiceCollection services,
        string name,
        TimeSpan every,
        Func<ScheduleWindow, IServiceProvider, CancellationToken, Task> task,
        Action<ScheduleOptions>? configure = null)
    {
        ArgumentException.ThrowIfNullOrEmpty(name);
        ArgumentNullException.ThrowIfNull(task);
        services.Configure<ScheduleOptions>(name, options => options.Every = every);
        services.AddChecked(static options => options.Check().Result, configure, name);
        return services.AddLoop((host, stop) => host.Client.RunScheduleAsync(name, host.OptionsOf<ScheduleOptions>(name), host.Scoped(task), stop));
    }

    /// <summary>Adds a schedule that resolves a <typeparamref name="TTask"/> for each window that this instance wins.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="name">Names the schedule.</param>
    /// <param name="every">The length of a window.</param>
    /// <param name="configure">Sets the other options.</param>
    public static IServiceCollection AddPenstockSchedule<TTask>(
        this IServiceCollection services, string name, TimeSpan every, Action<ScheduleOptions>? configure = null)
        where TTask : class, IScheduledTask
    {
        services.TryAddScoped<TTask>();
        return services.AddPenstockSchedule(name, every, static (window, scope, cancel) => scope.GetRequiredService<TTask>().RunAsync(window, cancel), configure);
    }

    /// <summary>Makes this instance stand for election for as long as it runs.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="key">Names the election.</param>
    /// <param name="lead">Gets the term's fence, the services of its scope and a token, as <see cref="ILeader"/> does.</param>
    /// <param name="ttl">How long a dead leader goes unreplaced. The default is 30 seconds.</param>
    public static IServiceCollection AddPenstockLeader(
        this IServiceCollection services, string key, Func<long, IServiceProvider, CancellationToken, Task> lead, TimeSpan? ttl = null)
    {
        ArgumentException.ThrowIfNullOrEmpty(key);
        ArgumentNullException.ThrowIfNull(lead);
        var request = new LeaseRequest(ttl ?? LeaseTerms.DefaultTtl);
        new Checks().Ttl(request.Ttl, nameof(ttl)).Result.ThrowIfFailed<LeaseRequest>();
        return services.AddLoop((host, stop) => host.Client.LeadAsync(key, host.Scoped(lead), request, stop));
    }

    /// <summary>Makes this instance stand for election, and resolves a <typeparamref name="TLeader"/> for each term that it wins.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="key">Names the election.</param>
    /// <param name="ttl">How long a dead leader goes unreplaced. The default is 30 seconds.</param>
    public static IServiceCollection AddPenstockLeader<TLeader>(this IServiceCollection services, string key, TimeSpan? ttl = null)
        where TLeader : class, ILeader
    {
        services.TryAddScoped<TLeader>();
        return services.AddPenstockLeader(key, static (fence, scope, cancel) => scope.GetRequiredService<TLeader>().LeadAsync(fence, cancel), ttl);
    }

    // AddHostedService would keep only the first loop, since they are all of one type.
    private static IServiceCollection AddLoop(this IServiceCollection services, Func<HostedLoop, CancellationToken, Task> run) =>
        services.AddSingleton<IHostedService>(provider => new HostedLoop(provider, run));
}
