namespace Penstock;

/// <summary>A lock did not last until its work was done, so another holder may have run meanwhile.</summary>
/// <param name="innerException">What the work threw, if anything.</param>
public sealed class LockLostException(Exception? innerException = null)
    : Exception("The lock was lost, or was about to expire, before its work was done.", innerException);
