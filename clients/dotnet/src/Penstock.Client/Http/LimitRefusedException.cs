namespace Penstock.Http;

/// <summary>A <see cref="LimitHandler"/> has not sent a request, because its policy had no turn for it.</summary>
/// <param name="policy">The name of the policy.</param>
/// <param name="decision">Its answer.</param>
public sealed class LimitRefusedException(string policy, LimitDecision decision) : Exception(decision.Outcome == LimitOutcome.Refused
    ? $"The request was not sent, because policy \"{policy}\" has no turn in time. Retry after {decision.RetryAfter}."
    : $"The request was not sent, because policy \"{policy}\" answered {decision.Outcome}.")
{
    /// <summary>The name of the policy.</summary>
    public string Policy { get; } = policy;

    /// <summary>Its answer, with the time after which to try again.</summary>
    public LimitDecision Decision { get; } = decision;
}
