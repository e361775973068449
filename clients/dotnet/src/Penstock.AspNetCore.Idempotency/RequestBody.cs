using System.Buffers;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace Penstock;

/// <summary>Takes in the whole body of a request, and leaves it to be read again.</summary>
internal static class RequestBody
{
    public const int MaxSize = 1 << 30;

    /// <returns>Null if <see cref="HttpRequest.Body"/> is now seekable and complete.</returns>
    public static async Task<Problem?> BufferAsync(HttpContext context, IdempotencyOptions options)
    {
        var request = context.Request;
        if (context.Features.Get<IHttpRequestBodyDetectionFeature>()?.CanHaveBody == false)
        {
            request.Body = Stream.Null;
            return null;
        }
        var server = context.Features.Get<IHttpMaxRequestBodySizeFeature>();
        var limit = Math.Min(options.MaxRequestSize > 0 ? options.MaxRequestSize : MaxSize, server?.MaxRequestBodySize ?? MaxSize);
        if (request.ContentLength > limit)
        {
            return TooLarge(limit);
        }

        // Without a declared length, the only sign of an earlier read is that the server's size limit can no longer be changed.
        var wasRead = request is { ContentLength: null, Body.CanSeek: false } && server?.IsReadOnly == true;
        var formWasRead = !request.Body.CanSeek && context.Features.Get<IFormFeature>()?.Form is { Count: > 0 } or { Files.Count: > 0 };
        if (formWasRead && context.Features.Get<SpooledBody>() is { } sent)
        {
            // It was read through another stream, such as decompression's, so the bytes as they were sent are all that is left.
            (request.Body, formWasRead) = (sent, false);
        }
        if (!request.Body.CanSeek)
        {
            request.Body = new SpooledBody(context);
        }
        if (await DrainAsync(request, limit) is { } problem)
        {
            return problem;
        }

        // Bodies would look the same, and a different request get a replay.
        var consumed = formWasRead || (request.Body.Length == 0 && (wasRead || request.ContentLength > 0));
        return consumed && !options.NoFingerprint
            ? Problem.Misconfigured.Saying("The body was consumed before the idempotency middleware could read it.")
            : null;
    }

    /// <summary>Copies a buffered body into memory, and rewinds it.</summary>
    public static ReadOnlyMemory<byte> Bytes(Stream body)
    {
        var bytes = new byte[body.Length];
        body.Position = 0;
        body.ReadExactly(bytes);
        body.Position = 0;
        return bytes;
    }

    private static async Task<Problem?> DrainAsync(HttpRequest request, long limit)
    {
        var (body, buffer) = (request.Body, ArrayPool<byte>.Shared.Rent(16 << 10));
        try
        {
            // Outer middleware may have buffered it, and read some or all.
            while (await body.ReadAsync(buffer, request.HttpContext.RequestAborted) > 0 && body.Length <= limit)
            {
            }
            if (body.Length > limit)
            {
                return TooLarge(limit);
            }
            body.Position = 0;
            return null;
        }
        catch (BadHttpRequestException) when (body is SpooledBody { Refused: true })
        {
            return InFlight.NoRoom;
        }
        catch (BadHttpRequestException e) when (e.StatusCode == StatusCodes.Status413PayloadTooLarge)
        {
            return TooLarge(limit);
        }
        catch (IOException e) when (e is BadHttpRequestException or ConnectionResetException || request.HttpContext.RequestAborted.IsCancellationRequested)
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
