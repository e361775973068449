using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.Abstractions;
using Microsoft.AspNetCore.Mvc.ApiExplorer;
using Microsoft.AspNetCore.Mvc.ModelBinding;
using Microsoft.AspNetCore.Routing;
using Microsoft.Extensions.DependencyInjection;

namespace Penstock;

/// <summary>Adds what the middleware does to the descriptions from which OpenAPI documents are made.</summary>
/// <remarks>Metadata on the endpoint would not do: it cannot name a header, and it displaces the response that the framework infers.</remarks>
internal sealed class ApiDescriptions(Pipeline pipeline, IServiceProvider services) : IApiDescriptionProvider
{
    private static readonly EmptyModelMetadataProvider Models = new();

    // After the framework's providers, which make the descriptions.
    public int Order => 0;

    public static void AddHeader(ApiDescription api, string name, bool required)
    {
        var header = api.ParameterDescriptions.FirstOrDefault(
            parameter => parameter.Source == BindingSource.Header && parameter.Name.Equals(name, StringComparison.OrdinalIgnoreCase));
        if (header is null)
        {
            api.ParameterDescriptions.Add(header = new()
            {
                Name = name,
                Source = BindingSource.Header,
                Type = typeof(string),
                ModelMetadata = Models.GetMetadataForType(typeof(string)),
                ParameterDescriptor = new() { Name = name, ParameterType = typeof(string) },
            });
        }
        header.IsRequired |= required;
    }

    /// <summary>Adds the status of a problem, unless the endpoint describes that itself.</summary>
    public static void AddProblem(ApiDescription api, Problem problem)
    {
        // A document gives an operation a 200 only while it has no other response.
        if (api.SupportedResponseTypes.Count == 0)
        {
            api.SupportedResponseTypes.Add(new() { StatusCode = StatusCodes.Status200OK });
        }
        if (api.SupportedResponseTypes.All(response => response.StatusCode != problem.Status))
        {
            api.SupportedResponseTypes.Add(new()
            {
                StatusCode = problem.Status,
                Type = typeof(ProblemDetails),
                ModelMetadata = Models.GetMetadataForType(typeof(ProblemDetails)),
                ApiResponseFormats = { new() { MediaType = Problem.MediaType } },
            });
        }
    }

    public void OnProvidersExecuting(ApiDescriptionProviderContext context)
    {
        var endpoints = services.GetService<EndpointDataSource>()?.Endpoints ?? [];
        foreach (var api in context.Results)
        {
            if (endpoints.FirstOrDefault(each => Serves(each, api.ActionDescriptor)) is { } endpoint)
            {
                foreach (var middleware in pipeline.Used)
                {
                    middleware.Describe(endpoint, api);
                }
            }
        }
    }

    public void OnProvidersExecuted(ApiDescriptionProviderContext context)
    {
    }

    // A minimal API's action is made for the description, from the metadata of its endpoint.
    private static bool Serves(Endpoint endpoint, ActionDescriptor action) => endpoint.Metadata.GetMetadata<ActionDescriptor>() is { } own
        ? own == action
        : endpoint.Metadata.SequenceEqual(action.EndpointMetadata, ReferenceEqualityComparer.Instance);
}
