using System.Xml.Linq;
using Microsoft.AspNetCore.DataProtection.Repositories;

namespace Penstock;

/// <summary>Keeps data protection's keys as one string of XML elements. An append is atomic, so instances that start together lose none.</summary>
internal sealed class KeyRing(PenstockClient client, string name) : IXmlRepository
{
    private readonly string _key = "penstock:keyring:" + KeyPart.Escape(name);

    public IReadOnlyCollection<XElement> GetAllElements()
    {
        var ring = client.ExecuteRepeatableAsync("GET", [_key]).GetAwaiter().GetResult();
        return ring.IsNull ? [] : [.. XElement.Parse($"<ring>{ring.AsString()}</ring>").Elements()];
    }

    public void StoreElement(XElement element, string friendlyName) =>
        client.ExecuteAsync("APPEND", [_key, element.ToString(SaveOptions.DisableFormatting)]).GetAwaiter().GetResult();
}
