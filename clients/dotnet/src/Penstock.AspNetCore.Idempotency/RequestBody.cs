using System.Buffers;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace Penstock;

/// <summary>Takes in the whole body of a request, and leaves a copy for the handler to read.</summary>
internal static class RequestBody
{
    // A declared length is only a promise, so it reserves little.
    private const int MaxReserved = 64 << 10;

    public static async Task<(ReadOnlyMemory<byte> Body, Problem? Problem)> ReadAsync(HttpContext context, IdempotencyOptions options)
    {
        var request = context.Request;
        if (context.Features.Get<IHttpRequestBodyDetectionFeature>()?.CanHaveBody == false)
        {
            return default;
        }
        if (request.ContentLength > options.MaxRequestSize)
        {
            return (default, TooLarge(options.MaxRequestSize));
        }

        // Without a declared length, the only sign of an earlier read is that the server's size limit can no longer be changed.
        var wasRead = request is { ContentLength: null, Body.CanSeek: false } && context.Features.Get<IHttpMaxRequestBodySizeFeature>()?.IsReadOnly == true;
        var copy = new MemoryStream((int)Math.Min(request.ContentLength ?? 0, MaxReserved));
        if (await CopyAsync(request, copy, options.MaxRequestSize) is { } problem)
        {
            return (default, problem);
        }

        // Bodies would look the same, and a different request get a replay.
        var consumed = copy.Length == 0
            && (wasRead || request.ContentLength > 0 || context.Features.Get<IFormFeature>()?.Form is { Count: > 0 } or { Files.Count: > 0 });
        if (consumed && !options.NoFingerprint)
        {
            return (default, Problem.Misconfigured.Saying("The body was consumed before the idempotency middleware could read it."));
        }
        request.Body = new MemoryStream(copy.GetBuffer(), 0, (int)copy.Length, writable: false);
        return (copy.GetBuffer().AsMemory(0, (int)copy.Length), null);
    }

    private static async Task<Problem?> CopyAsync(HttpRequest request, MemoryStream copy, int limit)
    {
        if (request.Body.CanSeek)
        {
            request.Body.Position = 0; // outer middleware has buffered it, and may have read it
        }
        var buffer = ArrayPool<byte>.Shared.Rent(16 << 10);
        try
        {
            while (await request.Body.ReadAsync(buffer, request.HttpContext.RequestAborted) is > 0 and var read)
            {
                if (copy.Length + read > limit)
                {
                    return TooLarge(limit);
                }
                copy.Write(buffer, 0, read);
            }
            return null;
        }
        catch (BadHttpRequestException e) when (e.StatusCode == StatusCodes.Status413PayloadTooLarge)
        {
            return TooLarge(request.HttpContext.Features.Get<IHttpMaxRequestBodySizeFeature>()?.MaxRequestBodySize ?? limit);
        }
        catch (IOException)
        {
            return Problem.Malformed.Saying("The body could not be read to its end.");
        }
        finally
        {
            ArrayPool<byte>.Shared.Return(buffer);
        }
    }

    private static Problem TooLarge(long limit) => Problem.TooLarge.Saying($"The body may have at most {limit} bytes.");
}
