using System.ComponentModel;
using System.Diagnostics;
using System.Text;
using System.Text.Json;

namespace Penstock;

/// <summary>A private Penstock server for tests, which keeps its data in memory and listens on free ports of this machine.</summary>
/// <remarks>It runs the program that <c>PENSTOCK_BINARY</c> names, or else <c>penstock</c> from the path, and ends with this process at the latest.</remarks>
public sealed class PenstockTestServer : IDisposable
{
    private static readonly TimeSpan StartLimit = TimeSpan.FromMinutes(1);

    // These would lead the server to a real store or certificate.
    private static readonly string[] Settings = ["BACKEND", "CONFIG", "DATA", "GRPC", "TLS_CERT", "TLS_KEY"];

    private readonly Process _process;

    /// <summary>Starts a server with no policies and no access keys, and waits until it is ready.</summary>
    public PenstockTestServer()
        : this(null)
    {
    }

    // A fixture of xUnit may have only one public constructor.
    private PenstockTestServer(string? config)
    {
        _process = Launch(config);
        var (log, ready) = (new StringBuilder(), new TaskCompletionSource<JsonElement?>());
        _process.ErrorDataReceived += (_, line) =>
        {
            if (line.Data is null || line.Data.Contains("\"msg\":\"ready\"", StringComparison.Ordinal))
            {
                ready.TrySetResult(line.Data is null ? null : JsonElement.Parse(line.Data));
            }
            else if (!ready.Task.IsCompleted)
            {
                log.AppendLine(line.Data);
            }
        };
        _process.BeginErrorReadLine();
        if (!ready.Task.Wait(StartLimit) || ready.Task.Result is not { } ports)
        {
            Dispose();
            throw new InvalidOperationException($"The Penstock server did not start. {log}");
        }
        (Address, Url) = (ports.GetProperty("resp").GetString()!, new Uri("http://" + ports.GetProperty("http").GetString()));
    }

    /// <summary>The RESP address, which is also a connection string.</summary>
    public string Address { get; }

    /// <summary>Where the REST API and the console are.</summary>
    public Uri Url { get; }

    /// <summary>Starts a server, and waits until it is ready.</summary>
    /// <param name="config">The path of a config file with policies and tenants, or null.</param>
    public static PenstockTestServer Start(string? config) => new(config);

    /// <summary>Ends the server, and with it the data.</summary>
    public void Dispose()
    {
        try
        {
            _process.Kill();
            _process.WaitForExit();
        }
        catch (InvalidOperationException)
        {
            // It was disposed before.
        }
        _process.Dispose();
    }

    private static Process Launch(string? config)
    {
        var program = Environment.GetEnvironmentVariable("PENSTOCK_BINARY") is { Length: > 0 } path ? path : "penstock";
        string[] arguments =
        [
            "serve", "--memory", "--resp=127.0.0.1:0", "--http=127.0.0.1:0", "--log-format=json", "--log-level=info", "--stop-with-stdin",
            .. config is null ? Array.Empty<string>() : ["--config=" + config],
        ];
        var start = new ProcessStartInfo(program, arguments) { RedirectStandardInput = true, RedirectStandardError = true };
        Array.ForEach(Settings, name => start.Environment.Remove("PENSTOCK_" + name));
        try
        {
            return Process.Start(start)!;
        }
        catch (Win32Exception e)
        {
            throw new InvalidOperationException($"Cannot run \"{program}\". Put penstock on the PATH, or name it in PENSTOCK_BINARY.", e);
        }
    }
}
