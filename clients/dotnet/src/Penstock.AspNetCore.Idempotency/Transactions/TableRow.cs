namespace Penstock;

/// <summary>A committed record.</summary>
/// <param name="Key">The key in the store. Empty if a handler has committed the bare claim.</param>
/// <param name="Fingerprint">That of the request.</param>
/// <param name="Credential">Empty if the caller was known.</param>
/// <param name="Method">That of the request.</param>
/// <param name="Path">That of the request.</param>
/// <param name="Response">Null if the outcome is unknown.</param>
/// <param name="Left">The time until it expires.</param>
internal sealed record TableRow(string Key, string Fingerprint, string Credential, string Method, string Path, byte[]? Response, TimeSpan Left)
{
    public static TableRow Read(object[] row) =>
        new((string)row[0], (string)row[1], (string)row[2], (string)row[3], (string)row[4], row[5] as byte[], TimeSpan.FromMilliseconds((long)row[6]));

    /// <summary>Answers a request as the store would. A stranger does not even learn whether the request is the same.</summary>
    public IdempotencyClaim Answer(string? fingerprint, string[] credentials) =>
        Key.Length == 0 ? new() { State = ClaimState.Unknown }
        : Credential.Length > 0 && credentials.Length > 0 && !credentials.Contains(Credential) ? new() { State = ClaimState.OtherCredentials }
        : Fingerprint != (fingerprint ?? IdempotencyRequest.NoFingerprint) ? new() { State = ClaimState.Conflict }
        : Response is null ? new() { State = ClaimState.Unknown }
        : new() { State = ClaimState.Completed, Result = Response };
}
