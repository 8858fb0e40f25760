"""Each task type, as a short async function of rounds that can be replayed."""
