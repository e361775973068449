namespace Penstock;

/// <summary>The turn to ask a resolver about an attempt. Its holder then settles, frees or postpones.</summary>
internal sealed record QuestionTurn(string Key, long AttemptId, int Attempt, string About)
{
    public static QuestionTurn Read(string key, RespValue reply) => new(key, reply[1].AsInt64(), (int)reply[2].AsInt64(), reply[3].AsString());
}

public sealed partial class PenstockClient
{
    /// <returns>A question that is due for the resolver of this name, or null.</returns>
    internal async Task<QuestionTurn?> NextQuestionAsync(string resolver, CancellationToken cancellationToken)
    {
        var reply = await CallAsync(new Command("IDEM.ASK") { Repeatable = true }.Add(resolver), cancellationToken).ConfigureAwait(false);
        return reply.IsNull ? null : QuestionTurn.Read(reply[0].AsString(), reply);
    }

    /// <summary>Says that the resolver gave no answer.</summary>
    internal Task<bool> PostponeAsync(string key, long attemptId, CancellationToken cancellationToken) =>
        ConfirmAsync(new Command("IDEM.POSTPONE") { Repeatable = true }.Add(key).Add("ATTEMPT").Add(attemptId), cancellationToken);
}
