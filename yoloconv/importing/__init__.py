"""From what the user gave to a `Recipe` and weights, whoever trained or exported the model."""
