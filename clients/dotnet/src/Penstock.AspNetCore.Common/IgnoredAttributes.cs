using System.Reflection;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Components.Endpoints;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.Infrastructure;
using Microsoft.AspNetCore.Mvc.RazorPages;
using Microsoft.AspNetCore.SignalR;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;

namespace Penstock;

/// <summary>Refuses Penstock's attributes where they compile, but routing does not show them to the middleware.</summary>
internal static class IgnoredAttributes
{
    private const BindingFlags AnyMethod =
        BindingFlags.Instance | BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.FlattenHierarchy;

    public static void Check(IServiceProvider services, IEnumerable<Endpoint> endpoints)
    {
        foreach (var (type, advice) in endpoints.SelectMany(endpoint => endpoint.Metadata).Select(OwnerOfMethods).Distinct())
        {
            foreach (var method in type?.GetMethods(AnyMethod) ?? [])
            {
                Refuse(method.GetCustomAttributes(inherit: true), $"{type!.Name}.{method.Name}", advice);
            }
        }
        foreach (var endpoint in endpoints)
        {
            if (ClassOfRouteHandler(endpoint) is { } type)
            {
                Refuse(
                    type.GetCustomAttributes(inherit: true).ExceptBy(endpoint.Metadata.Select(item => item.GetType()), item => item.GetType()),
                    type.Name, "A route handler gets no attributes from its class: put it on the method, or use MapGroup.");
            }
        }
        if (services.GetService<IActionDescriptorCollectionProvider>() is { } actions
            && !services.GetRequiredService<IOptions<MvcOptions>>().Value.EnableEndpointRouting)
        {
            foreach (var action in actions.ActionDescriptors.Items)
            {
                Refuse(action.EndpointMetadata, action.DisplayName, "It needs endpoint routing: replace UseMvc with MapControllers.");
            }
        }
    }

    // Each of these is one endpoint, which chooses among its methods after the middleware has run.
    private static (Type? Type, string Advice) OwnerOfMethods(object metadata) => metadata switch
    {
        CompiledPageActionDescriptor page => (page.HandlerTypeInfo, "A Razor Page is one endpoint: put the attribute on the page's class."),
        ComponentTypeMetadata component => (component.Type, "A component is one endpoint: put the attribute on its class."),
        HubMetadata hub => (hub.HubType, "Calls to a hub are not HTTP requests: use PenstockClient in the method or in a hub filter."),
        _ => (null, ""),
    };

    private static Type? ClassOfRouteHandler(Endpoint endpoint)
    {
        var type = endpoint.Metadata.GetMetadata<MethodInfo>()?.DeclaringType;
        return type?.IsDefined(typeof(CompilerGeneratedAttribute)) == true ? type.DeclaringType : type; // that of a lambda
    }

    private static void Refuse(IEnumerable<object> attributes, string? target, string advice)
    {
        // By assembly, since the attributes that exempt an endpoint count too.
        if (attributes.FirstOrDefault(item => item.GetType().Assembly.GetName().Name!.StartsWith("Penstock.AspNetCore", StringComparison.Ordinal)) is { } ours)
        {
            throw new InvalidOperationException($"{ours.GetType().Name} on {target} would have no effect. {advice}");
        }
    }
}
