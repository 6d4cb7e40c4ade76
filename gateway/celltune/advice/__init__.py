"""From a link and a profile to settings: predictor, budget and advisor."""
