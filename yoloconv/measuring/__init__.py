"""Answer a recipe's open questions from pictures. It knows a model only as a function from pixels to boxes."""
