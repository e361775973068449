using System.Collections.Concurrent;

namespace Penstock.Tests;

/// <summary>Keeps the warnings of a test's applications, to explain a failure: an answer never names its cause.</summary>
internal sealed class TestLog : ILoggerProvider, ILogger
{
    private readonly ConcurrentQueue<string> _lines = new();

    public static AsyncLocal<TestLog?> Current { get; } = new();

    public ILogger CreateLogger(string categoryName) => this;

    public IDisposable? BeginScope<TState>(TState state)
        where TState : notnull => null;

    public bool IsEnabled(LogLevel logLevel) => logLevel >= LogLevel.Warning;

    public void Log<TState>(LogLevel logLevel, EventId eventId, TState state, Exception? exception, Func<TState, Exception?, string> formatter)
    {
        if (IsEnabled(logLevel))
        {
            _lines.Enqueue($"\nlogged: {formatter(state, exception)} {exception}");
        }
    }

    public override string ToString() => string.Concat(_lines.TakeLast(10));

    public void Dispose()
    {
    }
}
