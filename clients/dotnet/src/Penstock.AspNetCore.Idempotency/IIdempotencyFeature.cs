namespace Penstock;

/// <summary>The claim under which a handler runs. A request without one does not have this feature.</summary>
public interface IIdempotencyFeature
{
    /// <summary>The client's key. It is unique only for one tenant and caller.</summary>
    string Key { get; }

    /// <summary>1 for the first run of the key. More means that an earlier run may have taken effect.</summary>
    int Attempt { get; }

    /// <summary>Says that the request certainly had no effect. The answer is sent but not stored, and the key goes back to what it was.</summary>
    void MarkNotRun();

    /// <summary>Says that the request may or may not have taken effect. The answer is sent but not stored.</summary>
    /// <remarks>It outweighs <see cref="MarkNotRun"/>.</remarks>
    void MarkOutcomeUnknown();
}
